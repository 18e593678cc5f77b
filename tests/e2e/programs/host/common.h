/* What the programs that go wrong on purpose share. Each records `mark` with numbers that count up. */
#pragma once

#include <ndbisect.h>

#include <fcntl.h>
#include <pthread.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#define REQUIRE(condition)                                              \
    do {                                                                \
        if (!(condition)) {                                             \
            fprintf(stderr, "line %d: %s: %m\n", __LINE__, #condition); \
            _exit(70);                                                  \
        }                                                               \
    } while (0)

/* Enough to fill a tail and compress it several times. */
enum {
    MANY = 30000
};

static inline void mark(const char *name, int64_t number)
{
    ndbisect_record(name, &number, NDBISECT_INT64, 1);
}

static inline void marks(const char *name, int64_t count)
{
    for (int64_t number = 0; number < count; number++)
        mark(name, number);
}

static inline pthread_t start_thread(void *(*run)(void *), void *argument, size_t stack_bytes)
{
    pthread_t thread;
    pthread_attr_t attributes;
    pthread_attr_init(&attributes);
    REQUIRE(!stack_bytes || pthread_attr_setstacksize(&attributes, stack_bytes) == 0);
    REQUIRE(pthread_create(&thread, &attributes, run, argument) == 0);
    pthread_attr_destroy(&attributes);
    return thread;
}

static inline void wait_well(pid_t child)
{
    int status;
    REQUIRE(child > 0 && TEMP_FAILURE_RETRY(waitpid(child, &status, 0)) == child && status == 0);
}

struct scene {
    const char *name;
    void (*play)(const char *argument);
};

/* The first word names a scene. The list ends with an empty one. */
static inline int play(const struct scene *scene, char **words)
{
    while (scene->name && strcmp(scene->name, words[1]) != 0)
        scene++;
    REQUIRE(scene->name);
    scene->play(words[2]);
    puts("done");
    return 0;
}
