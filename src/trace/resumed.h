/* Numbers the steps of a run that began from a checkpoint as the original run has them. */
#pragma once

#include "trace/trace.h"

/* Added in memory, with the original's step as its value. */
#define NOTE_RESUMED "extent.resumed"

enum landmark_kind {
    LANDMARK_WEIGHTS, /* as an update finds them, or at `--detail step` as it leaves them */
    LANDMARK_LOSS,    /* with the batch, at `--detail step`: these show the weights before the update */
    LANDMARK_ARRAYS,
    LANDMARK_FIRST, /* the first weight or array alone, which is too little to go by unasked */
    LANDMARK_KINDS
};

/* What the steps of one process can be known by; starts zeroed. */
struct landmarks {
    LIST(struct landmark {
        uint32_t step;
        uint64_t hashes[LANDMARK_KINDS]; /* 0 if the step has none of the kind */
        uint64_t model;     /* the shape of its first weight, which tells apart those of two optimizers */
        bool has_fine_loss; /* of so many bits that it does not recur by chance */
    })
    steps;
};

/* The index of the process to take landmarks from, or SIZE_MAX. */
size_t resumed_trainer(const struct trace *trace);
void landmarks_add(struct landmarks *landmarks, const struct traced_op *op);

/* Of the first `most` steps that have any. */
struct landmarks landmarks_of(const struct trace *trace, size_t most);

/* Whether they show that neither run began from a checkpoint of the other. */
bool landmarks_begin_alike(const struct landmarks *a, const struct landmarks *b);

enum resumption {
    RESUMED_NOWHERE,
    RESUMED_PERHAPS, /* a run that skips some of its data would look the same */
    RESUMED_SURELY   /* it began with weights that the original had trained */
};

/* The step of `original` that `resumed` began with, if there is exactly one. `asked` takes weaker evidence.
 */
enum resumption landmarks_find(const struct landmarks *original, const struct landmarks *resumed, bool asked,
                               uint32_t *step);

/* Makes the trace a window that opens at `step`. */
bool resumed_renumber(struct trace *trace, uint32_t step, struct error *error);
