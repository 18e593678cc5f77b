/* One all-reduce of floats. */
#include <mpi.h>

int main(int count, char **words)
{
    enum {
        N = 4096
    };
    static float parts[N], sums[N];
    int rank;
    MPI_Init(&count, &words);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    for (int i = 0; i < N; i++)
        parts[i] = (float)((i + 1) * (rank + 3) * 7919 % 1009) / 1009;
    MPI_Allreduce(parts, sums, N, MPI_FLOAT, MPI_SUM, MPI_COMM_WORLD);
    MPI_Finalize();
}
