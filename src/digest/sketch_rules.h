/* The sketch's choices, which the host and the GPU must make alike. Stored sketches depend on them. */
#pragma once

#include "digest/sketch.h"
#include "digest/tables.h"

#include <math.h>

/* Where a chunk of a row, or a row, goes. */
struct scatter {
    unsigned first_weight, rotation;
    double sign;
};

/* A chunk's key is its index in the row; a row's is the complement of its index. */
EVERYWHERE struct scatter scatter_of(uint64_t key)
{
    uint64_t hash = sketch_hash(key);
    return (struct scatter){(unsigned)(hash % SKETCH_WEIGHTS),
                            (unsigned)(hash / SKETCH_WEIGHTS % SKETCH_BUCKETS), 1 - 2 * (int)(hash >> 63)};
}

/* Has a period of 1, slopes of 1 and -1, and a mean of 0. For a number or a vector, given its `absolute`.
 * Adding 0x1.8p52 leaves no bits for a fraction. */
#define TRIANGLE_WAVE(phase, absolute) (absolute((phase) - (((phase) + 0x1.8p52) - 0x1.8p52)) - 0.25)

EVERYWHERE double triangle_wave(double phase)
{
    return TRIANGLE_WAVE(phase, fabs);
}

/* What rows of one value give an unordered sum, from the total size of each sign: two orthogonal unit
 * vectors. */
EVERYWHERE double unordered_of_signs(double positive, double negative, unsigned bucket)
{
    return (positive + (bucket % 2 ? negative : -negative)) / 4;
}
