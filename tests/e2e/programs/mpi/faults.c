/* The argument names a scenario, and $VARIANT is 0 in one run and 1 in the other. */
#include <mpi.h>
#include <setjmp.h>
#include <stdlib.h>
#include <string.h>

#define WORLD MPI_COMM_WORLD

static int rank, size, variant;

static double sum(double value, MPI_Comm communicator)
{
    MPI_Allreduce(MPI_IN_PLACE, &value, 1, MPI_DOUBLE, MPI_SUM, communicator); /* sum */
    return value;
}

/* Whole nanoseconds, as a clock gives them, but sure to differ. */
static void report_time(void)
{
    double seconds = (123456 + 1111 * variant + rank) * 1e-9, longest;
    MPI_Reduce(&seconds, &longest, 1, MPI_DOUBLE, MPI_MAX, 0, WORLD);
    MPI_Bcast(&longest, 1, MPI_DOUBLE, 0, WORLD);
}

/* The last rank's value goes wrong in step 2, and reaches the others through a ring and a sub-communicator.
 */
static void relay(void)
{
    MPI_Comm low;
    MPI_Comm_split(WORLD, rank == size - 1, -rank, &low);
    double value = 1000 * rank + 0.1, got;
    for (int step = 0; step < 5; step++) {
        MPI_Request request;
        report_time();
        value += step == 2 && rank == size - 1 ? variant * 1e-9 : 0;
        MPI_Irecv(&got, 1, MPI_DOUBLE, (rank + size - 1) % size, 0, WORLD, &request);
        MPI_Send(&value, 1, MPI_DOUBLE, (rank + 1) % size, 0, WORLD); /* relay */
        MPI_Wait(&request, MPI_STATUS_IGNORE);
        value = sum(value + got, low) / 3;
    }
}

/* Two collectives under way, which the ranks finish in different orders. */
static void overlap(void)
{
    double values[2] = {1, 2 + (rank == 1) * variant};
    MPI_Request requests[2];
    for (int i = 0; i < 2; i++)
        MPI_Iallreduce(MPI_IN_PLACE, values + i, 1, MPI_DOUBLE, MPI_SUM, WORLD, requests + i);
    for (int i = 0; i < 2; i++)
        MPI_Wait(&requests[(i + rank) % 2], MPI_STATUS_IGNORE);
}

/* The variant decides whose message comes first. */
static void arrive(const char *how)
{
    double total = 1, parts[3] = {0, 1e17, -1e17 + 16};
    MPI_Request requests[2];
    MPI_Status status;
    for (int i = 0; i < 2 && rank == 0 && strcmp(how, "waitany") == 0; i++)
        MPI_Irecv(parts + 1 + i, 1, MPI_DOUBLE, 1 + i, 0, WORLD, requests + i);
    for (int turn = 0, index = 0; turn < 2; turn++, index = 0) {
        if (rank == 1 + (turn ^ variant))
            MPI_Send(parts + rank, 1, MPI_DOUBLE, 0, 0, WORLD);
        status.MPI_SOURCE = MPI_ANY_SOURCE;
        if (rank == 0 && strcmp(how, "probe") == 0)
            MPI_Probe(MPI_ANY_SOURCE, 0, WORLD, &status);
        if (rank == 0 && strcmp(how, "waitany") == 0)
            MPI_Waitany(2, requests, &index, &status);
        else if (rank == 0)
            MPI_Recv(parts + 1, 1, MPI_DOUBLE, status.MPI_SOURCE, 0, WORLD, &status); /* wildcard */
        total = rank == 0 ? total / 3 + parts[1 + index] : 0;
        MPI_Barrier(WORLD);
    }
    sum(total, WORLD);
}

static void vectors(void)
{
    double part[64], whole[64];
    for (int i = 0; i < 64; i++)
        part[i] = 1.0 / (3 + i + 7 * rank);
    MPI_Allreduce(part, whole, 64, MPI_DOUBLE, MPI_SUM, WORLD); /* vectors */
    sum(whole[0], WORLD);
}

static void series(int exact)
{
    double part = 0, whole;
    report_time();
    for (int i = rank; i < 6000; i += size)
        part += exact ? i : 1000.0 / (1 + i);
    MPI_Reduce(&part, &whole, 1, MPI_DOUBLE, MPI_SUM, 0, WORLD); /* series */
}

static void one_sided(void)
{
    double *exposed, copy;
    MPI_Win window;
    MPI_Win_allocate(sizeof copy, 1, MPI_INFO_NULL, WORLD, &exposed, &window);
    *exposed = sum(1, WORLD) + variant;
    MPI_Win_fence(0, window);
    MPI_Get(&copy, 1, MPI_DOUBLE, 0, 0, 1, MPI_DOUBLE, window);
    MPI_Win_fence(0, window);
    MPI_Win_free(&window);
}

static jmp_buf escape;

static void leave(MPI_Comm *communicator, int *error, ...)
{
    longjmp(escape, 1);
}

/* As C++ handlers do with an exception. */
static void go_on_after_an_error(void)
{
    MPI_Errhandler handler;
    MPI_Comm_create_errhandler(leave, &handler);
    MPI_Comm_set_errhandler(WORLD, handler);
    sum(1, WORLD);
    if (!setjmp(escape))
        MPI_Send(&rank, 1, MPI_INT, size, 0, WORLD);
    sum(variant, WORLD);
}

int main(int argc, char **argv)
{
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(WORLD, &rank);
    MPI_Comm_size(WORLD, &size);
    variant = atoi(getenv("VARIANT"));
#define IS(name) (strcmp(argv[1], name) == 0)
    if (IS("relay"))
        relay();
    if (IS("overlap"))
        overlap();
    if (IS("wildcard") || IS("probe") || IS("waitany"))
        arrive(argv[1]);
    if (IS("escape"))
        go_on_after_an_error();
    if (IS("vectors"))
        vectors();
    if (IS("series") || IS("exact"))
        series(IS("exact"));
    if (IS("one-sided"))
        one_sided();
    if (IS("timed") || IS("rate")) {
        double start = MPI_Wtime();
        vectors();
        sum(MPI_Wtime() - start, WORLD);
        report_time();
    }
    if (IS("rate"))
        MPI_Bcast(&(double){1e9 / (3 + variant)}, 1, MPI_DOUBLE, 0, WORLD);
    return MPI_Finalize();
}
