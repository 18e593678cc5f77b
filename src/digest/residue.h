/* Arithmetic modulo the digest's prime p = MULTIPLIER * 2^64 - 1. */
#pragma once

#include "digest/everywhere.h"

#include <stdint.h>

typedef unsigned __int128 uint128;

/* A number below p. */
typedef uint128 residue;

/* A residue times 2^128 (Montgomery's form), which residue_scale can multiply by without dividing. */
typedef uint128 factor;

/* Also the inverse of 2^64: multiplying by it moves a number down by one word. */
#define MULTIPLIER UINT64_C(0x9E3779B97F4A8205)
#define PRIME (((uint128)MULTIPLIER << 64) - 1)
#define FACTOR_ONE (-PRIME)

enum {
    LIMB_BITS = 52,
    SHORT_LIMB_BITS = 26,
    SHORT_LIMBS = 5
};

EVERYWHERE residue residue_of(uint128 number)
{
    return number >= PRIME ? number - PRIME : number;
}

EVERYWHERE residue residue_subtract(residue a, residue b)
{
    /* A mask, because a branch on digests would be mispredicted half the time. */
    uint64_t borrow = -(uint64_t)(a < b);
    return a - b + ((uint128)((MULTIPLIER - 1) & borrow) << 64 | borrow);
}

EVERYWHERE residue residue_add(residue a, residue b)
{
    return residue_subtract(a, PRIME - b);
}

/* (state + word) / 2^64, the multiply-with-carry step. Any 128-bit state will do, and the result may exceed
 * p. */
EVERYWHERE uint128 residue_absorb(uint128 state, uint64_t word)
{
    uint64_t low = (uint64_t)state + word;
    return (uint128)low * MULTIPLIER + (uint64_t)(state >> 64) + (low < word);
}

/* number * by, for any 128-bit number. The product of two factors is a factor. */
EVERYWHERE residue residue_scale(uint128 number, factor by)
{
    uint64_t n0 = (uint64_t)number, n1 = (uint64_t)(number >> 64);
    uint64_t b0 = (uint64_t)by, b1 = (uint64_t)(by >> 64);
    uint128 low = (uint128)n0 * b0;
    uint128 cross = (uint128)n0 * b1 + (uint64_t)(low >> 64);
    uint128 middle = (uint128)n1 * b0 + (uint64_t)cross;
    uint128 high = (uint128)n1 * b1 + (uint64_t)(cross >> 64) + (uint64_t)(middle >> 64);
    /* The low half, divided by 2^128, is at most p; the high half is below p. */
    uint128 folded = residue_absorb((uint128)(uint64_t)low * MULTIPLIER, (uint64_t)middle);
    return residue_subtract(high, PRIME - folded);
}

/* (state + limb) / 2^LIMB_BITS, for a state below 2^128 - 2^64. */
EVERYWHERE uint128 residue_absorb_limb(uint128 state, uint64_t limb)
{
    state += limb;
    return (uint128)((uint64_t)state << (64 - LIMB_BITS)) * MULTIPLIER + (state >> LIMB_BITS);
}

/* A residue in the pieces that AVX-512 IFMA multiplies. */
struct weight {
    uint64_t limbs[3];
};

EVERYWHERE struct weight weight_of(residue value)
{
    uint64_t mask = (UINT64_C(1) << LIMB_BITS) - 1;
    return (struct weight){
        {(uint64_t)value & mask, (uint64_t)(value >> LIMB_BITS) & mask, (uint64_t)(value >> 2 * LIMB_BITS)}};
}

/* The same for AVX2. */
struct short_weight {
    uint32_t limbs[SHORT_LIMBS];
};

EVERYWHERE struct short_weight short_weight_of(residue value)
{
    struct short_weight weight;
    for (int i = 0; i < SHORT_LIMBS; i++)
        weight.limbs[i] = (uint32_t)(value >> i * SHORT_LIMB_BITS) & ((1U << SHORT_LIMB_BITS) - 1);
    return weight;
}
