/* A BLAS that races on schedule. $SCHEDULE is like " trace1=7 rerun2=3": in the recording of that name, that
 * call is one ulp off. With $FAULT, every call leaves out a few terms. */
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static int scheduled_call(void)
{
    const char *schedule = getenv("SCHEDULE"), *recording = getenv("NDBISECT_OUT");
    char key[256];
    if (!schedule || !recording || !*recording)
        return -1;
    snprintf(key, sizeof key, " %s=", strrchr(recording, '/') + 1);
    const char *entry = strstr(schedule, key);
    return entry ? atoi(entry + strlen(key)) : -1;
}

float cblas_sdot(int n, const float *x, int x_step, const float *y, int y_step);

float cblas_sdot(int n, const float *x, int x_step, const float *y, int y_step)
{
    static int calls;
    double sum = 0;
    for (int i = getenv("FAULT") ? 8 : 0; i < n; i++)
        sum += (double)x[i * x_step] * y[i * y_step];
    return calls++ == scheduled_call() ? nextafterf((float)sum, INFINITY) : (float)sum;
}
