/* What an origin's op did when it was run again alone, on the inputs that it had. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

struct solo {
    const char *obstacle;                  /* why it could not be, or why there is no reproducer; or NULL */
    bool unsupported;                      /* no op of its kind can be, which is not worth a row */
    unsigned threads;                      /* as in the run */
    unsigned tries, results;               /* distinct ones, with run A's settings */
    unsigned other_tries, other_results;   /* with run B's; 0 if the two calls are alike in every way */
    unsigned single_tries, single_results; /* on one thread */
    bool faithful;             /* with each run's settings, it gave that run's output or raced as it did */
    bool shows_difference;     /* the reproducer does */
    const char *reproducer;    /* the path of its script, or NULL */
    const char *wide_obstacle; /* why it could not be run in float64, or NULL */

    /* Where one run computes in pieces what the other does at once; `rows` is 0 elsewhere. */
    uint64_t rows, piece_rows;
    double wide_gap;  /* relative, between the joined pieces and the whole, in float64; negative if unknown */
    bool wide_agrees; /* so the pieces differ from the whole by rounding alone */
};
