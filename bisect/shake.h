/* What `check --shake` found: which circumstances the results of a program that repeats here depend on. */
#pragma once

#include <stddef.h>

enum {
    SHAKE_FACTORS = 5
};

#define SHAKE_OUTCOMES(X)               \
    X(SHAKE_UNDECIDED, "undecided")     \
    X(SHAKE_NOT_VARIED, "not-varied")   \
    X(SHAKE_INDEPENDENT, "independent") \
    X(SHAKE_DEPENDS, "depends")

enum shake_outcome {
#define X(constant, name) constant,
    SHAKE_OUTCOMES(X)
#undef X
};

struct shaken {
    const char *name, *label; /* "threads", "the thread count" */
    enum shake_outcome outcome;
    const char *detail; /* what was tried, or why that shows nothing */
    size_t origin;      /* if it depends: the index among the finding's origins */
};

struct shake {
    size_t count; /* 0 unless the program was shaken */
    struct shaken factors[SHAKE_FACTORS];
};
