/* Faster ways to the sketch of float32 and bfloat16, with AVX2 and FMA. The product of such a value with a
 * weight or with itself is exact in a double, so fusing it with a sum changes no bit. */
#pragma once

#include "digest/sketch_rows.h"

#include <immintrin.h>

#define FMA __attribute__((target("avx2,fma")))

/* Both take a zeroed sketch and more than SKETCH_BUCKETS values. They return false, and leave the sketch
 * spoilt, if a value is not finite. Rows of bfloat16, or a whole vector of it, must hold a multiple of
 * SKETCH_BUCKETS values. */
bool sketch_floats(const struct tensor_view *tensor, struct sketch *sketch);
/* For a float32 matrix whose columns are contiguous. */
bool sketch_transposed(const struct tensor_view *matrix, struct sketch *sketch);

/* The floats from `first` to `first` + 3, with zeros from `count` on, which are not read. */
FMA ALWAYS_INLINE __m128 load_below(const char *floats, int first, size_t count)
{
    __m128i present = _mm_cmpgt_epi32(_mm_set1_epi32((int)count - first), _mm_setr_epi32(0, 1, 2, 3));
    return _mm_maskload_ps((const void *)(floats + first * sizeof(float)), present);
}
