/* What the probe knows about each of the dispatcher's operators, worked out the first time that it runs. */
#pragma once

#include "trace/op.h"

enum treatment {
    TREAT_RECORD,    /* as one op, whatever it calls */
    TREAT_COMPOSITE, /* the ops that it calls are recorded instead */
    TREAT_SKIP,      /* it neither reads nor writes elements */
    TREAT_HIDE       /* neither it nor its kernels have a bearing on any result */
};

enum trait {
    TRAIT_AUTOCAST = 1 << 0,    /* under autocast it casts its inputs and calls itself again */
    TRAIT_BACKEND = 1 << 1,     /* names the kernel of the op that calls it */
    TRAIT_VECTORIZED = 1 << 2,  /* by running it, ATen settles on an instruction set */
    TRAIT_TOP_LEVEL = 1 << 3,   /* not recorded when a composite calls it */
    TRAIT_STARTS_LOSS = 1 << 4, /* makes the gradient that a backward pass starts from */
    TRAIT_UNWRITTEN = 1 << 5,   /* leaves the elements of its results as it found them */
    TRAIT_SAVES = 1 << 6,       /* autograd calls it to keep what an in-place op is about to overwrite */
    TRAIT_GPU_AUTOCAST = 1 << 7,
    TRAIT_GPU_KERNEL = 1 << 8,   /* a composite by its schema, it is none on a GPU */
    TRAIT_GPU_SCRATCH = 1 << 9,  /* has such a result */
    TRAIT_TRANSFER = 1 << 10,    /* all copies between devices come down to it */
    TRAIT_HANDS_ON = 1 << 11,    /* may rightly be called on host memory that a queued copy has yet to fill */
    TRAIT_SEEDS_GRAPH = 1 << 12, /* a CUDA graph calls it to put a generator's state on the GPU */
    TRAIT_PLAIN = 1 << 13,       /* on the CPU it calls no backend, collective or generator */
    TRAIT_WRITES = 1 << 14,      /* to an argument */
    TRAIT_BUILT_IN = 1 << 15     /* its schema lasts as long as the process */
};

/* What an op does with an argument or a result. */
enum use {
    USE_READ,
    USE_UPDATE,
    USE_OVERWRITE,
    USE_SHAPE,
    USE_IGNORE,     /* scratch space, or a value that has no bearing on the result */
    USE_LOOKUP,     /* a table of which it reads a few rows */
    USE_SCALED,     /* read unless `beta` is 0 */
    USE_STATISTICS, /* read, and updated unless `training` is false */
    USE_MOMENTUM,   /* written, and read unless `is_first_step` */
    USE_BROADCAST   /* read on the rank `root_rank`, and written on all */
};

struct parameter {
    const char *name;
    enum use use;
    bool gpu_scratch; /* a result of which a GPU's kernels may leave a part unwritten */
};

struct torch_operator {
    const char *name, *overload;
    enum treatment treatment;
    enum op_kind kind;
    unsigned traits;
    int argument_count, result_count;
    struct parameter *arguments, *results;
    int generator; /* the index of that argument; -1 if it has none */
};

/* The operator that has this FunctionSchema, valid for the life of the process. NULL if it cannot be
 * described. */
const struct torch_operator *operator_find(const void *schema);

/* The index of an argument, or -1. */
int operator_argument(const struct torch_operator *op, const char *name);
