/* The tensor digest: a tensor's bytes in row-major order, read as one little-endian integer, modulo the prime
 * 0x9E3779B97F4A8205 * 2^64 - 1. No function here allocates, locks, or reads a byte outside the elements. */
#pragma once

#include "digest/tensor.h"

struct digest {
    uint64_t low, high;
};

static inline bool digest_equal(struct digest a, struct digest b)
{
    return a.low == b.low && a.high == b.high;
}

struct digest digest_bytes(const void *data, size_t size);
struct digest digest_tensor(const struct tensor_view *tensor);

/* The digests of parts 0 to `parts` - 1 add up to the tensor's. Whatever its strides, the parts are about
 * equal work if it has many more elements than parts; otherwise some are empty. */
struct digest digest_part(const struct tensor_view *tensor, unsigned part, unsigned parts);
struct digest digest_add(struct digest a, struct digest b);

/* The digest of `head_size` bytes with digest `head`, followed by bytes with digest `tail`. */
struct digest digest_concat(struct digest head, uint64_t head_size, struct digest tail);

/* If two tensors of `count` elements differ in exactly one element, finds its row-major index, and the
 * absolute difference of its two bit patterns read as unsigned integers: for floats of one sign, the distance
 * in ulp. Takes time in proportion to `count`. Elements of more than 8 bytes are not located. */
bool digest_locate(struct digest a, struct digest b, size_t element_size, uint64_t count, uint64_t *index,
                   uint64_t *distance);

/* The name of the code path that this CPU uses, such as "avx512-ifma" or "portable". */
const char *digest_implementation(void);
