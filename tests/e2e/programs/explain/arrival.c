/* A racy op: a sum whose threads arrive in an order that changes from call to call. */
#include <stdint.h>
#include <time.h>

double racy_sum(const double *values, int count);

double racy_sum(const double *values, int count)
{
    double total = 0;
#pragma omp parallel for schedule(static, 1) /* racy */
    for (int i = 0; i < count; i++) {
        struct timespec now;
        clock_gettime(CLOCK_MONOTONIC, &now);
        nanosleep(&(struct timespec){.tv_nsec = now.tv_nsec * 7919 % 200000}, NULL);
#pragma omp critical
        total = total * 0.999 + values[i];
    }
    return total;
}
