/* argv[1] rounds of a ring exchange, a sum in a part of the ranks and a sum in all. The last rank goes wrong
 * in round $FAULT. $STEPS marks steps, $TIMED is a timing to report, every $SUMS-th round has one more sum,
 * and with $LATE each message is received a round later. */
#include <mpi.h>
#include <ndbisect.h>
#include <stdlib.h>

#define WORLD MPI_COMM_WORLD

static long number(const char *name, long otherwise)
{
    const char *text = getenv(name);
    return text ? strtol(text, NULL, 10) : otherwise;
}

int main(int count, char **words)
{
    int rank, size;
    MPI_Comm part;
    MPI_Init(&count, &words);
    MPI_Comm_rank(WORLD, &rank);
    MPI_Comm_size(WORLD, &size);
    MPI_Comm_split(WORLD, rank == 0, rank, &part);
    long rounds = strtol(words[1], NULL, 10), late = number("LATE", 0), sums = number("SUMS", 0);
    double value = 1000 * rank + 0.1, got = 0, totals[2], longest;
    for (long round = 0; round < rounds; round++) {
        value += rank == size - 1 && round == number("FAULT", -1) ? 1e-7 : 0;
        if (round + late < rounds)
            MPI_Send(&value, 1, MPI_DOUBLE, (rank + 1) % size, 0, WORLD);
        if (round >= late)
            MPI_Recv(&got, 1, MPI_DOUBLE, (rank + size - 1) % size, 0, WORLD, MPI_STATUS_IGNORE);
        MPI_Allreduce(MPI_IN_PLACE, &got, 1, MPI_DOUBLE, MPI_SUM, part);
        if (rank == 0)
            ndbisect_record("got", &got, NDBISECT_FLOAT64, 1);
        MPI_Allreduce((double[]){got, 1}, totals, 2, MPI_DOUBLE, MPI_SUM, WORLD);
        value = value * 0.75 + totals[0] / 19 + 333.1 * (double)(round % 7);
        if (sums && round % sums == 0)
            MPI_Allreduce(&rank, &count, 1, MPI_INT, MPI_SUM, WORLD);
        double seconds = (double)(123456 + 1111 * number("TIMED", 0) + round) * 1e-9;
        if (round % 50 == 25)
            MPI_Reduce(&seconds, &longest, 1, MPI_DOUBLE, MPI_MAX, 0, WORLD);
        if (number("STEPS", 0))
            ndbisect_step();
    }
    MPI_Finalize();
}
