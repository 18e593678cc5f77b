/* How much a metric varies, and whether two commands differ by more. docs/noise.md has the method. What the
 * runs cannot tell is NaN. */
#pragma once

#include "bisect/finding.h"

struct sample {
    enum side side;
    size_t seed; /* its place among the seeds */
    double value;
};

struct variation {
    size_t runs, seeds;
    double mean;         /* of the seeds' means */
    double run_to_run;   /* the standard deviation at a fixed seed, pooled */
    double seed_to_seed; /* that of the seeds' means */
    double seed_alone;   /* the same, less what run_to_run adds to it */
};

/* Of B minus A. */
struct gap_test {
    enum {
        TEST_NONE,
        TEST_PAIRED,
        TEST_WELCH
    } method;
    size_t count;            /* seeds; for Welch's test, values of the side that has fewer */
    double variances[SIDES]; /* of one value; a paired test has only the first */
    double gap, low, high, t, freedom, p;
};

enum noise_verdict {
    NOISE_MEASURED, /* one command */
    NOISE_WITHIN,
    NOISE_NEGLIGIBLE, /* smaller than the gap that matters */
    NOISE_DIFFERENT,
    NOISE_INCONCLUSIVE
};

struct noise {
    int commands;
    LIST(struct sample) samples;
    size_t seed_count;
    double least_gap; /* that matters to the user; 0 if none was given */

    /* Set by noise_analyse. */
    enum noise_verdict verdict;
    const char *reason; /* for NOISE_INCONCLUSIVE */
    struct variation variations[SIDES];
    struct gap_test test;
    struct gap_test unpaired; /* as if the commands had had other seeds */
    double detectable;        /* the gap that this many runs detect four times in five */
    double target;            /* the gap that `needed` is for */
    size_t needed;            /* seeds, or with one seed runs of each command; 0 if unknown or out of reach */
};

void noise_analyse(struct noise *noise);
