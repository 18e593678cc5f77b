/* Constants that make_tables.c computes at build time, so that the library has nothing to set up. */
#pragma once

#include "digest/residue.h"

enum {
    /* A digit is what one IFMA lane multiplies at a time; a sum of their products has four limbs. */
    IFMA_LANES = 8,
    SUM_LIMBS = 4,

    /* Contiguous data is cut into steps of one 52-bit digit a lane. */
    STEP_BYTES = IFMA_LANES * LIMB_BITS / 8,
    BLOCK_STEPS = 256,
    BLOCK_BYTES = BLOCK_STEPS * STEP_BYTES,
    BLOCK_LIMBS = IFMA_LANES + SUM_LIMBS - 1,

    /* A column is cut into digits of whole bytes. More digits than this could overflow a limb. */
    COLUMN_DIGIT_BYTES = 6,
    COLUMN_DIGITS = 1024,

    /* With AVX2, a limb holds 64 products of a digit and a short limb. A sum is multiplied in pieces that fit
     * a digit, and they weigh less than two such products together. */
    ROUND_STEPS = 60,
    SUM_PIECES = SHORT_LIMBS + 1,

    /* A GPU's table of shifts has smaller digits, since each cubin holds a copy. */
    DEVICE_SHIFT_BITS = 6,
    DEVICE_SHIFT_DIGITS = (64 + DEVICE_SHIFT_BITS - 1) / DEVICE_SHIFT_BITS,

    SKETCH_WEIGHTS = 1024,
    SKETCH_CHUNK = 128
};

/* [i][n] is 256^(n * 256^i). */
extern const factor shift_factors[sizeof(uint64_t)][256];

/* 2^(LIMB_BITS * i) */
extern const residue limb_places[SUM_LIMBS];

/* The place of each step or digit, times the power of two that absorbing the sum's limbs will divide by. */
extern const struct weight step_weights[BLOCK_STEPS], column_weights[COLUMN_DIGITS];

/* limb_places, moved down by one block. */
extern const struct weight block_down_weights[SUM_LIMBS];

/* What each piece of an AVX2 sum is worth: each limb, then the upper half of the last. */
extern const residue piece_places[SUM_PIECES];

struct round_weights {
    struct short_weight steps[ROUND_STEPS]; /* each step's place, times 2^64 */
    struct short_weight down[SUM_PIECES];   /* piece_places, moved down by one round */
};

/* For steps of 4, 8 and 32 bytes. */
extern const struct round_weights digit_weights, word_weights, vector_weights;

/* Random signs with sizes near 1, so that equal and opposite changes in one bucket do not cancel exactly. */
extern const double sketch_weights[SKETCH_WEIGHTS + SKETCH_CHUNK];

/* 256^bytes: what moves a digest up by that many bytes. */
static inline factor factor_shift(uint64_t bytes)
{
    factor result = shift_factors[0][bytes & UINT8_MAX];
    for (int i = 1; bytes >>= 8; i++)
        if (bytes & UINT8_MAX)
            result = result == FACTOR_ONE ? shift_factors[i][bytes & UINT8_MAX]
                                          : residue_scale(result, shift_factors[i][bytes & UINT8_MAX]);
    return result;
}

/* SplitMix64. Stored sketches depend on it. */
EVERYWHERE uint64_t sketch_hash(uint64_t key)
{
    uint64_t z = (key + 1) * 0x9E3779B97F4A7C15;
    z = (z ^ (z >> 30)) * 0xBF58476D1CE4E5B9;
    z = (z ^ (z >> 27)) * 0x94D049BB133111EB;
    return z ^ (z >> 31);
}
