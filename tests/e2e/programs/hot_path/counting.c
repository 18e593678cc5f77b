/* Records as many ops as it is told to, and prints how many allocations and locks that took. */
#define _GNU_SOURCE 1
#include <dlfcn.h>
#include <ndbisect.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>

void *libc_malloc(size_t size) __asm__("__libc_malloc");
void *libc_calloc(size_t count, size_t size) __asm__("__libc_calloc");
void *libc_realloc(void *block, size_t size) __asm__("__libc_realloc");

static long allocations, locks;

void *malloc(size_t size)
{
    allocations++;
    return libc_malloc(size);
}

void *calloc(size_t count, size_t size)
{
    allocations++;
    return libc_calloc(count, size);
}

void *realloc(void *block, size_t size)
{
    allocations++;
    return libc_realloc(block, size);
}

int pthread_mutex_lock(pthread_mutex_t *mutex)
{
    locks++;
    while (pthread_mutex_trylock(mutex) != 0)
        continue;
    return 0;
}

int main(int count, char **words)
{
    float values[64] = {0};
    for (long left = count > 1 ? strtol(words[1], NULL, 10) : 0; left > 0; left--) {
        values[left % 64]++;
        ndbisect_record("values", values, NDBISECT_FLOAT32, 64);
        if (left % 100 == 0)
            ndbisect_step();
    }
    printf("%ld %ld\n", allocations, locks);
}
