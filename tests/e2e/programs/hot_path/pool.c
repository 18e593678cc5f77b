/* Copies a large array on as many threads of OpenBLAS as it is told to, in a child too, and counts
 * ndbisect's. The child then ends by ending its only thread. */
#define _GNU_SOURCE 1
#include <cblas.h>
#include <glob.h>
#include <pthread.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/wait.h>
#include <unistd.h>

enum {
    COUNT = 1 << 20
};

static uint32_t from[COUNT], to[COUNT];

static size_t count_threads(void)
{
    glob_t found;
    glob("/proc/self/task/*", 0, NULL, &found);
    size_t count = found.gl_pathc;
    globfree(&found);
    return count;
}

static void copy(void)
{
    size_t before = count_threads();
    cblas_scopy(COUNT, (const float *)from, 1, (float *)to, 1);
    printf("helpers %zu\n", count_threads() - before);
    fflush(stdout);
    /* glibc has every thread do this, and waits for each. */
    if (setgid(getgid()) != 0)
        exit(1);
}

int main(int count, char **words)
{
    openblas_set_num_threads(count > 1 ? (int)strtol(words[1], NULL, 10) : 1);
    for (uint32_t i = 0; i < COUNT; i++)
        from[i] = i * i;
    copy();
    if (fork() == 0) {
        copy();
        pthread_exit(NULL);
    }
    int status = 1;
    wait(&status);
    return status;
}
