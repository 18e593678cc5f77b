/* The sketch: a few sums from which the distance between two tensors can be estimated.
 *
 * A row is one index of the leading dimension. Each row is folded into SKETCH_BUCKETS signed sums, with
 * bucket and sign hashed from the position within the row. The rows' sums are then combined in two ways.
 * Sketches compare only if their tensors' rows have the same length. docs/digest.md gives the estimates'
 * accuracy. */
#pragma once

#include "digest/tensor.h"

enum {
    SKETCH_BUCKETS = 16
};

struct sketch {
    /* Keyed by the row's index too. Linear, so the sketches of partial sums add up to the sketch of the sum.
     * A tensor of at most SKETCH_BUCKETS reals is stored here as it is. */
    double placed[SKETCH_BUCKETS];
    /* Keyed by the row's own values, not its index, so shards add up to the whole in any order of rows. */
    double unordered[SKETCH_BUCKETS];
    double squares;            /* the sum of squared elements */
    uint64_t nans, infinities; /* counted here, and left out of the sums */
};

/* Allocates nothing, and leaves the floating-point environment as it was. Equal tensors give equal sketches,
 * whatever their strides and the CPU: `placed` bit for bit, since a distance of exactly 0 tells that only the
 * signs of zeros differ, and the rest up to float64 rounding. */
void sketch_tensor(const struct tensor_view *tensor, struct sketch *sketch);

/* Adds `part` field by field. For shards, `unordered` and `squares` are then those of the whole; for partial
 * sums, `placed` is. */
void sketch_add(struct sketch *total, const struct sketch *part);

enum sketch_match {
    SKETCH_PLACED,   /* element against element; uses only `placed` of `b` */
    SKETCH_UNORDERED /* the same rows in any order */
};

/* Estimates |a - scale * b| / max(|a|, |scale * b|) in the Euclidean norm; 0 if both are zero. `scale` > 0.
 * Infinite if the squares overflowed. SKETCH_UNORDERED levels off near 0.15 for tensors of equal norm,
 * however far apart, and overstates a change common to R rows by up to sqrt(R) if they are single values or
 * nearly equal. */
double sketch_distance(const struct sketch *a, const struct sketch *b, double scale, enum sketch_match match);

/* The positive factor that brings `b` nearest to `a`; 1 if there is none. For SKETCH_UNORDERED, the norms'
 * ratio. */
double sketch_best_scale(const struct sketch *a, const struct sketch *b, enum sketch_match match);
