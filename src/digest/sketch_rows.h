/* Combines the buckets of a tensor's rows into its sketch. Inline, so that it is vectorised for the caller's
 * instruction set. */
#pragma once

#include "digest/loops.h"
#include "digest/sketch_rules.h"

#include <float.h>

/* Four doubles at any address, and their bits. */
typedef double quad __attribute__((vector_size(4 * sizeof(double)), aligned(sizeof(double)), may_alias));
typedef int64_t quad_bits __attribute__((vector_size(sizeof(quad))));

#define QUAD_ABS(x) ((quad)((quad_bits)(x)&INT64_MAX))

enum {
    QUADS = SKETCH_BUCKETS / 4,
    BATCH_ROWS = 16
};

ALWAYS_INLINE double quad_total(const quad *x)
{
    return ((*x)[0] + (*x)[1]) + ((*x)[2] + (*x)[3]);
}

/* Buckets that can be added to with any rotation: bucket b is the sum of slots b and b + SKETCH_BUCKETS. */
struct ring {
    double slots[2 * SKETCH_BUCKETS];
};

ALWAYS_INLINE const quad *weights_of(const struct scatter *scatter)
{
    return (const quad *)&sketch_weights[scatter->first_weight];
}

ALWAYS_INLINE void ring_clear(struct ring *ring)
{
    for (int q = 0; q < 2 * QUADS; q++)
        ((quad *)ring->slots)[q] = (quad){0};
}

ALWAYS_INLINE void ring_add(struct ring *ring, const struct scatter *scatter, const quad *sums)
{
    quad *slots = (quad *)&ring->slots[scatter->rotation];
    for (int q = 0; q < QUADS; q++)
        slots[q] += scatter->sign * sums[q];
}

ALWAYS_INLINE void ring_read(const struct ring *ring, double *buckets)
{
    const quad *slots = (const quad *)ring->slots;
    for (int q = 0; q < QUADS; q++)
        ((quad *)buckets)[q] = slots[q] + slots[q + QUADS];
}

/* An orthogonal mix (Walsh-Hadamard), so that a change in one bucket, or a row too short to fill them, shows
 * in all. `sizes` gets their absolute values, added up in fours. */
ALWAYS_INLINE void mix_buckets(const double *buckets, quad *mixed, quad *sizes)
{
    const quad *in = (const quad *)buckets;
    quad a = in[0] + in[1], b = in[0] - in[1], c = in[2] + in[3], d = in[2] - in[3];
    quad across[QUADS] = {a + c, b + d, a - c, b - d};
    for (int q = 0; q < QUADS; q++) {
        quad x = across[q];
        x = x * (quad){1, -1, 1, -1} + (quad){x[1], x[0], x[3], x[2]};
        x = x * (quad){1, 1, -1, -1} + (quad){x[2], x[3], x[0], x[1]};
        mixed[q] = x / 4;
    }
    *sizes = QUAD_ABS(mixed[0]) + QUAD_ABS(mixed[1]) + QUAD_ABS(mixed[2]) + QUAD_ABS(mixed[3]);
}

/* Adds a triangle wave of each mixed sum, with slope 1 or -1, whose period is the sums' mean size. A small
 * change to a row thus counts in full, with a sign that depends on the row's values. Unlike an absolute
 * value, the wave and its slope average to zero over rows, even similar ones, so a change common to all rows
 * is not amplified. */
ALWAYS_INLINE void add_unordered(const quad *mixed, double period, double frequency, quad *unordered)
{
    for (int q = 0; q < QUADS; q++) {
        quad phase = mixed[q] * frequency + ((const quad *)sketch_weights)[q];
        unordered[q] += period * TRIANGLE_WAVE(phase, QUAD_ABS);
    }
}

ALWAYS_INLINE void add_placed(const double *buckets, uint64_t row, struct ring *placed)
{
    struct scatter scatter = scatter_of(~row);
    quad weighted[QUADS];
    for (int q = 0; q < QUADS; q++)
        weighted[q] = ((const quad *)buckets)[q] * weights_of(&scatter)[q];
    ring_add(placed, &scatter, weighted);
}

/* Takes up to BATCH_ROWS rows through each stage, so that the CPU overlaps their long chains of arithmetic.
 */
ALWAYS_INLINE void add_rows(double (*buckets)[SKETCH_BUCKETS], uint64_t first, size_t count,
                            struct ring *placed, struct sketch *sketch)
{
    _Alignas(CACHE_LINE) quad mixed[BATCH_ROWS][QUADS], sizes[BATCH_ROWS];
    _Alignas(CACHE_LINE) double periods[BATCH_ROWS], frequencies[BATCH_ROWS];
    for (size_t r = 0; r < count; r++)
        mix_buckets(buckets[r], mixed[r], &sizes[r]);
    for (size_t r = 0; r < count; r++) {
        periods[r] = quad_total(&sizes[r]) / SKETCH_BUCKETS;
        frequencies[r] = 1 / periods[r];
    }
    quad unordered[QUADS];
    for (int q = 0; q < QUADS; q++)
        unordered[q] = ((quad *)sketch->unordered)[q];
    for (size_t r = 0; r < count; r++) {
        add_placed(buckets[r], first + r, placed);
        if (!(periods[r] < DBL_MIN))
            add_unordered(mixed[r], periods[r], frequencies[r], unordered);
    }
    for (int q = 0; q < QUADS; q++)
        ((quad *)sketch->unordered)[q] = unordered[q];
}

/* Rows of one value are each a multiple of 1 or of -1, so `unordered` needs only the total of each kind.
 * `sum` is that of the values, and `size` that of their absolute values. */
ALWAYS_INLINE void set_unordered_of_values(double sum, double size, struct sketch *sketch)
{
    for (int b = 0; b < SKETCH_BUCKETS; b++)
        sketch->unordered[b] = unordered_of_signs((size + sum) / 2, (size - sum) / 2, b);
}
