/* Records an array in each of six steps. In the fourth, the words of argv say what is added to it: each
 * invites a wrong conclusion. */
#include <ndbisect.h>

#include <omp.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/random.h>
#include <time.h>
#include <unistd.h>

enum {
    COUNT = 64
};

static double now(void)
{
    struct timespec time;
    clock_gettime(CLOCK_REALTIME, &time);
    return (double)time.tv_nsec;
}

/* The digit for this run: chance, but known to the test. No journal looks in .cache. */
static double scripted(const char *digits)
{
    FILE *runs = fopen(".cache/runs", "a");
    if (!runs)
        exit(1);
    size_t number = (size_t)ftell(runs);
    fputc('.', runs);
    fclose(runs);
    return digits[number % strlen(digits)] - '0';
}

static void add_streams(double *values)
{
#pragma omp parallel
    {
        unsigned seed = (unsigned)omp_get_thread_num();
#pragma omp for
        for (int i = 0; i < COUNT; i++)
            values[i] += rand_r(&seed);
    }
}

static double effect(const char *word)
{
    unsigned bits = 0;
    int threads = omp_get_max_threads();
    if (strcmp(word, "quits") == 0 && threads == 1)
        exit(0);
    if (strcmp(word, "hangs") == 0 && threads == 1)
        pause();
    if (strcmp(word, "clock") == 0)
        return now();
    if (strcmp(word, "entropy") == 0)
        return getrandom(&bits, sizeof bits, 0) > 0 ? bits : 0;
    if (strcmp(word, "threads") == 0)
        return threads * 1e-3;
    if (strcmp(word, "input") == 0)
        return getchar();
    if (strcmp(word, "rare") == 0)
        return threads > 1 ? scripted("01000") : 0;
    return strspn(word, "01") > 0 ? scripted(word) : 0;
}

int main(int count, char **words)
{
    double values[COUNT] = {1};
    for (int step = 0; step < 6; step++) {
        for (int i = 1; step == 3 && i < count; i++) {
            if (strcmp(words[i], "streams") == 0)
                add_streams(values);
            values[i] += effect(words[i]);
        }
        ndbisect_record("values", values, NDBISECT_FLOAT64, COUNT);
        ndbisect_step();
    }
    return 0;
}
