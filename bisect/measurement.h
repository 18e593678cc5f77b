/* How one tensor of an origin differs between the runs, element by element. */
#pragma once

#include "trace/trace.h"

enum rounding {
    ROUNDING_UNJUDGED,
    ROUNDING_WITHIN, /* both runs are as near the float64 result as their arithmetic allows */
    ROUNDING_BEYOND
};

struct measurement {
    const char *obstacle; /* why there is none, or NULL */
    const char *tensor;   /* "float32[512,64]"; NULL if nothing was measured */
    bool of_input;
    uint64_t count, differing;
    uint64_t most_ulp;
    double most_absolute;
    const char *where;    /* "rows 3 to 7" */
    bool permuted;        /* the same values in another order */
    const char *files[2]; /* the .npy of each run */

    /* The tensor as a matrix, shrunk to fit a picture: each cell has the share of its elements that differ.
     */
    struct {
        uint32_t rows, columns;
        const float *cells;
    } heat;

    /* Against the same op in float64. */
    enum rounding rounding;
    double errors[2], allowed;
};
