/* Within a named region, a tensor is also cut into rows of one length, and each gets a short hash, so that
 * one sample can be found in a batch. */
#pragma once

#include "digest/digest.h"
#include "util/hash.h"

enum {
    MOST_HASHED_ROWS = 1 << 14
};

struct row_hashes {
    uint64_t order; /* of the op */
    uint32_t operand, count;
    const uint32_t *hashes;
};

static inline uint32_t row_hash(struct digest row)
{
    return (uint32_t)(hash_mix(hash_mix(0, row.low), row.high) >> 32);
}
