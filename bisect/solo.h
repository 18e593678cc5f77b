/* What an origin's op did when it was run again alone, on the inputs that it had. */
#pragma once

#include <stdbool.h>

struct solo {
    const char *obstacle;                  /* why it could not be, or NULL */
    unsigned threads;                      /* as in the run */
    unsigned tries, results;               /* distinct ones, with run A's settings */
    unsigned single_tries, single_results; /* on one thread */
    bool faithful;          /* with each run's settings, it gave that run's output or raced as it did */
    bool shows_difference;  /* the reproducer does */
    const char *reproducer; /* the path of its script, or NULL */
};
