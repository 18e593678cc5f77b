/* How one tensor of an origin differs between the runs, element by element. */
#pragma once

#include "trace/trace.h"

/* One call of an op, and the operand of it that is meant. */
struct piece {
    const struct trace_file *process;
    const struct traced_op *op;
    const struct operand *operand;
};

struct piece_list {
    const struct piece *items;
    uint32_t count;
};

enum joining {
    JOIN_NONE, /* each run has the whole tensor */
    JOIN_ROWS,
    JOIN_SUM
};

/* The tensor whose elements show an origin's difference. */
struct subject {
    const char *obstacle; /* why there is none, or NULL */
    enum joining joining;
    struct piece_list pieces[2];
    uint32_t batches[2];        /* pieces for each rank or replica */
    struct piece_list peers[2]; /* of an MPI reduction: the call on every rank, with no operand */
    bool downstream;            /* it belongs to a later op, which is the first to show the difference */
};

enum rounding {
    ROUNDING_UNJUDGED,
    ROUNDING_WITHIN, /* both runs are as near the float64 result as their arithmetic allows */
    ROUNDING_BEYOND,
    ROUNDING_DOUBTFUL /* further than rounding usually goes, but not than it can */
};

struct measurement {
    const char *obstacle; /* why there is none, or NULL */
    const char *tensor;   /* "float32[512,64]"; NULL if nothing was measured */
    const char *name;     /* the operand's; may be "" */
    bool of_input;
    const char *other_op; /* the op that has the tensor, if that is not the origin's */
    const char *how;      /* clauses on what was compared, if not simply the traced tensors; or NULL */
    bool in_reruns;       /* they gave other values than the traces did */
    uint32_t step;
    bool real; /* its values are floating-point */
    uint64_t count, differing;
    uint64_t left_out; /* elements beyond `count`, which were not compared */
    /* These three leave out the elements that are NaN or infinite in either run. */
    uint64_t most_ulp;
    double most_absolute, largest;
    uint64_t not_finite[2]; /* among the differing elements */
    const char *where;      /* "in rows 3 to 7", or NULL if they are all over */
    bool permuted;          /* the same values in another order */
    bool rows_permuted;     /* and each row is whole */
    const char *files[2];   /* the .npy of each run; of its first piece, if it has several */

    /* The tensor as a matrix, shrunk to fit a picture: each cell has the share of its elements that differ.
     */
    struct {
        uint32_t rows, columns;
        const float *cells;
    } heat;

    /* Against the same op in float64, over the differing elements. Errors are the largest, each as a share of
     * the size of the terms that make up its element. */
    enum rounding rounding;
    double errors[2], allowed;
    bool beyond[2];
    int nearer;            /* the side with the smaller sum of squared errors; -1 if neither, to speak of */
    uint64_t terms;        /* in the longest sum; 0 if unknown */
    const char *reference; /* "float64" or "long double" */
};

/* The commands that capture the first origin, for a user to run. */
struct plan {
    const char *obstacle; /* why there are none, or NULL */
    bool finds_op;        /* they record a window of ops, and capture nothing yet */
    const char *selectors[2];
    const char *launched[2], *preloaded[2];
    const char *comparison; /* NULL if there is no plan */
    const char *advice;
};
