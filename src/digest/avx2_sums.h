/* What the AVX2 kernels share: 32-bit digits of the data times their places modulo p, summed without
 * carrying. */
#pragma once

#include "digest/kernel.h"

#include <immintrin.h>

#define AVX2 __attribute__((target("avx2,bmi2")))

enum {
    VECTOR = sizeof(__m256i),
    DIGIT = sizeof(uint32_t),
    DIGITS = VECTOR / DIGIT
};

/* Unsigned, unlike __m256i. */
typedef uint64_t word_lanes __attribute__((vector_size(VECTOR), may_alias));

/* For each digit of a vector, the number whose limb i is worth 2^(SHORT_LIMB_BITS * i). Even digits are in
 * [0] and odd ones in [1]. It has room for ROUND_STEPS calls of add_digits and two results of scale_sums. */
struct sums {
    __m256i limbs[2][SHORT_LIMBS];
};

/* Only the low half of each lane counts. */
AVX2 ALWAYS_INLINE void multiply_add(__m256i *sum, __m256i digits, uint32_t limb)
{
    *sum = _mm256_add_epi64(*sum, _mm256_mul_epu32(digits, _mm256_set1_epi32((int)limb)));
    /* Or the compiler puts off the additions, and spills the products. */
    __asm__("" : "+x"(*sum));
}

AVX2 ALWAYS_INLINE void add_halves(struct sums *sums, __m256i even, __m256i odd,
                                   const struct short_weight *by)
{
#pragma GCC unroll 5
    for (int i = 0; i < SHORT_LIMBS; i++) {
        multiply_add(&sums->limbs[0][i], even, by->limbs[i]);
        multiply_add(&sums->limbs[1][i], odd, by->limbs[i]);
    }
}

AVX2 ALWAYS_INLINE void add_digits(struct sums *sums, const char *digits, const struct short_weight *by)
{
    /* A second load, which needs no port that could multiply or add. */
    __m256i odd;
    __asm__("vmovshdup %1, %0" : "=x"(odd) : "m"(*(const __m256i_u *)digits));
    add_halves(sums, _mm256_loadu_si256((const __m256i_u *)digits), odd, by);
}

/* Leaves SHORT_LIMB_BITS in each limb but the last. */
AVX2 ALWAYS_INLINE void carry(__m256i *limbs)
{
#pragma GCC unroll 4
    for (int i = 0; i < SHORT_LIMBS - 1; i++) {
        limbs[i + 1] = _mm256_add_epi64(limbs[i + 1], _mm256_srli_epi64(limbs[i], SHORT_LIMB_BITS));
        limbs[i] &= _mm256_set1_epi64x((1 << SHORT_LIMB_BITS) - 1);
    }
}

/* Multiplies by a residue, given as its product with each of piece_places. */
AVX2 ALWAYS_INLINE void scale_half(__m256i *limbs, const struct short_weight *by)
{
    carry(limbs);
    __m256i pieces[SUM_PIECES] = {[SHORT_LIMBS] = _mm256_srli_epi64(limbs[SHORT_LIMBS - 1], 32)};
#pragma GCC unroll 5
    for (int i = 0; i < SHORT_LIMBS; i++) {
        pieces[i] = limbs[i];
        limbs[i] = _mm256_setzero_si256();
    }
#pragma GCC unroll 6
    for (int piece = 0; piece < SUM_PIECES; piece++)
#pragma GCC unroll 5
        for (int i = 0; i < SHORT_LIMBS; i++)
            multiply_add(&limbs[i], pieces[piece], by[piece].limbs[i]);
}

AVX2 ALWAYS_INLINE void scale_sums(struct sums *sums, const struct short_weight *by)
{
    /* Or the compiler spreads every weight over a vector beforehand, on the stack. */
    __asm__ volatile("" : "+r"(by));
    scale_half(sums->limbs[0], by);
    __asm__ volatile("" : "+r"(by));
    scale_half(sums->limbs[1], by);
}

/* The sums of the even or the odd digits, in 64-bit words. */
struct sum_words {
    word_lanes low, middle, high;
};

AVX2 ALWAYS_INLINE struct sum_words words_of(struct sums sums, int half)
{
    carry(sums.limbs[half]);
    const word_lanes *limbs = (const word_lanes *)sums.limbs[half];
    const int bits = SHORT_LIMB_BITS;
    return (struct sum_words){limbs[0] | limbs[1] << bits | limbs[2] << 2 * bits,
                              limbs[2] >> (64 - 2 * bits) | limbs[3] << (3 * bits - 64) |
                                  limbs[4] << (4 * bits - 64),
                              limbs[4] >> (128 - 4 * bits)};
}

/* (state + a lane's sum) / 2^64, which may exceed p. */
ALWAYS_INLINE uint128 absorb_lane(uint128 state, const struct sum_words *words, int lane)
{
    return residue_absorb(state, words->low[lane]) + ((uint128)words->high[lane] << 64 | words->middle[lane]);
}

residue avx2_tile(const struct tile *tile);
