/* The digest with AVX-512 IFMA: digits of the data times their places modulo p, summed without carrying. The
 * scalar multiplier takes nearly half of a long run meanwhile. */
#include "digest/adx_chains.h"

#include <immintrin.h>

#define IFMA __attribute__((target("avx512f,avx512bw,avx512vl,avx512ifma,avx512vbmi,bmi2")))

enum {
    VECTOR = sizeof(__m512i),
    VECTOR_MIN_BYTES = 192, /* below this, one chain of words is done before the limbs are reduced */
    NEAR_BYTES = 512,       /* how far ahead lines are moved up from the second-level cache */
    TURN_STEPS = 4,         /* the vectors take these while each chain takes a cache line */
    TURN_BYTES = TURN_STEPS * STEP_BYTES + CHAINS * CACHE_LINE,
    CHAINS_MIN_BYTES = 2048, /* below this, joining the chains costs more than they save */
    BAND_DIGITS =
        4, /* how far down a tile's columns one pass along its rows goes: whole elements of any size */
    BAND_BYTES = BAND_DIGITS * COLUMN_DIGIT_BYTES
};

#define EACH_BYTE UINT64_C(0x0101010101010101)
#define BYTE_NUMBERS UINT64_C(0x0706050403020100)

/* In each lane, the number whose limb i is worth 2^(LIMB_BITS * i). Limbs may use all 64 bits. */
struct sum {
    __m512i limbs[SUM_LIMBS];
};

/* A sum with the products' halves kept apart, so that no multiply waits for the one before. */
struct products {
    __m512i low[SUM_LIMBS - 1], high[SUM_LIMBS - 1];
};

/* Only the low LIMB_BITS of each digit count. */
IFMA ALWAYS_INLINE void multiply_add(struct products *products, __m512i digits, const struct weight *weight)
{
    for (int i = 0; i < SUM_LIMBS - 1; i++) {
        __m512i limb = _mm512_set1_epi64((long long)weight->limbs[i]);
        products->low[i] = _mm512_madd52lo_epu64(products->low[i], digits, limb);
        products->high[i] = _mm512_madd52hi_epu64(products->high[i], digits, limb);
    }
}

IFMA ALWAYS_INLINE struct sum sum_of(const struct products *p)
{
    return (struct sum){{p->low[0], _mm512_add_epi64(p->low[1], p->high[0]),
                         _mm512_add_epi64(p->low[2], p->high[1]), p->high[2]}};
}

IFMA ALWAYS_INLINE struct products products_of(const struct sum *sum)
{
    return (struct products){.low = {sum->limbs[0], sum->limbs[1], sum->limbs[2]}, .high[2] = sum->limbs[3]};
}

/* Adds `sum` times a residue, given as its product with each of limb_places. */
IFMA ALWAYS_INLINE void multiply_add_sum(struct products *products, struct sum sum, const struct weight *by)
{
    __m512i carry = _mm512_setzero_si512();
    for (int i = 0; i < SUM_LIMBS; i++) {
        __m512i digits = _mm512_add_epi64(sum.limbs[i], carry);
        carry = _mm512_srli_epi64(digits, LIMB_BITS);
        multiply_add(products, digits, &by[i]);
    }
}

IFMA ALWAYS_INLINE __m512i lane_numbers(void)
{
    return _mm512_setr_epi64(0, 1, 2, 3, 4, 5, 6, 7);
}

/* Byte j of lane i is j + i * bits_apart / 8 + first. */
IFMA ALWAYS_INLINE __m512i byte_indices(int bits_apart, int first)
{
#define LANE(i) (long long)(BYTE_NUMBERS + EACH_BYTE * (((i)*bits_apart / 8 + first) & (VECTOR - 1)))
    return _mm512_setr_epi64(LANE(0), LANE(1), LANE(2), LANE(3), LANE(4), LANE(5), LANE(6), LANE(7));
#undef LANE
}

/* Spreads the first STEP_BYTES over the lanes. Odd lanes start half way through a byte; a multishift moves
 * them without using the port that multiplies. */
IFMA ALWAYS_INLINE __m512i step_digits(__m512i bytes)
{
    long long even = 8 * BYTE_NUMBERS, odd = 8 * BYTE_NUMBERS + 4 * EACH_BYTE;
    return _mm512_multishift_epi64_epi8(_mm512_setr4_epi64(even, odd, even, odd),
                                        _mm512_permutexvar_epi8(byte_indices(LIMB_BITS, 0), bytes));
}

struct ahead {
    ptrdiff_t bytes;
    bool staged; /* a constant: whether lines wait in the second-level cache until they are near */
};

IFMA ALWAYS_INLINE void add_step(struct products *products, const char *data, const struct weight *weight,
                                 struct ahead ahead)
{
    if (ahead.staged)
        prefetch(data, ahead.bytes);
    prefetch_near(data, ahead.staged ? NEAR_BYTES : ahead.bytes);
    multiply_add(products, step_digits(_mm512_loadu_si512(data)), weight);
}

/* What the scalar multiplier takes meanwhile: `share` bytes for each chain. */
struct words {
    struct chain chains[CHAINS];
    const char *at, *end; /* of the first chain's */
    size_t share;
};

IFMA ALWAYS_INLINE void add_block(struct products *products, const char *data, size_t size,
                                  struct words *words, struct ahead ahead)
{
    const struct weight *weight = step_weights;
    const char *end = data + size;
    size_t turns =
        words ? smaller(size / (TURN_STEPS * STEP_BYTES), (words->end - words->at) / CACHE_LINE) : 0;
    for (; turns; turns--, words->at += CACHE_LINE) {
#pragma GCC unroll 4
        for (int i = 0; i < TURN_STEPS; i++, data += STEP_BYTES) {
            if (i < CHAINS) {
                prefetch_near(words->at + i * words->share, NEAR_BYTES);
                absorb_line(&words->chains[i], words->at + i * words->share);
            }
            add_step(products, data, weight++, ahead);
        }
    }
#pragma GCC unroll 2
    for (; end - data >= VECTOR; data += STEP_BYTES)
        add_step(products, data, weight++, ahead);
    for (size_t left = end - data; left; left -= smaller(left, STEP_BYTES)) {
        __mmask64 present = _bzhi_u64(UINT64_MAX, left);
        multiply_add(products, step_digits(_mm512_maskz_loadu_epi8(present, end - left)), weight++);
    }
}

/* Limb i of lane j is worth the same as limb 0 of lane i + j. */
IFMA ALWAYS_INLINE uint128 join_step_lanes(struct sum sum)
{
    __m512i low = sum.limbs[0], high = _mm512_setzero_si512();
    for (int i = 1; i < SUM_LIMBS; i++) {
        __m512i rotated =
            _mm512_permutexvar_epi64(_mm512_sub_epi64(lane_numbers(), _mm512_set1_epi64(i)), sum.limbs[i]);
        __mmask8 wrapped = (1U << i) - 1;
        low = _mm512_mask_add_epi64(low, ~wrapped, low, rotated);
        high = _mm512_mask_add_epi64(high, wrapped, high, rotated);
    }
    uint64_t limbs[2 * IFMA_LANES];
    _mm512_storeu_si512(limbs, low);
    _mm512_storeu_si512(limbs + IFMA_LANES, high);
    uint128 state = 0;
    for (int i = 0; i < BLOCK_LIMBS; i++)
        state = residue_absorb_limb(state, limbs[i]);
    return state;
}

IFMA ALWAYS_INLINE residue digest_blocks(const char *data, size_t size, struct words *words,
                                         struct ahead ahead)
{
    struct products products = {0};
    size_t done = 0;
    for (;; done += BLOCK_BYTES) {
        add_block(&products, data + done, smaller(size - done, BLOCK_BYTES), words, ahead);
        if (size - done <= BLOCK_BYTES)
            break;
        struct sum so_far = sum_of(&products);
        products = (struct products){0};
        multiply_add_sum(&products, so_far, block_down_weights);
    }
    uint128 total = join_step_lanes(sum_of(&products));
    return done ? residue_scale(total, factor_shift(done)) : residue_of(total);
}

IFMA __attribute__((noinline)) static residue long_bytes(const char *data, size_t size, ptrdiff_t ahead)
{
    /* A step loads a whole vector, so the last turn must leave the rest of one. */
    size_t share = (size - VECTOR) / TURN_BYTES * CACHE_LINE, before = CHAINS * share;
    struct words words = {.at = data, .end = data + share, .share = share};
    /* Zen 4 reads memory a tenth slower in stages. */
    residue rest = cpu_has(CPU_AMD)
                       ? digest_blocks(data + before, size - before, &words, (struct ahead){ahead, false})
                       : digest_blocks(data + before, size - before, &words, (struct ahead){ahead, true});
    return join_chains(words.chains, share, rest);
}

IFMA static residue ifma_bytes(const char *data, size_t size, ptrdiff_t ahead)
{
    if (size < VECTOR_MIN_BYTES)
        return kernel_mulx.bytes(data, size, ahead);
    return size < CHAINS_MIN_BYTES ? digest_blocks(data, size, NULL, (struct ahead){ahead, true})
                                   : long_bytes(data, size, ahead);
}

/* Up to one element a lane, packed. The narrowest load that holds them crosses the fewest cache lines. */
IFMA ALWAYS_INLINE __m512i load_elements(const char *row, __mmask8 present, int size)
{
    switch (size) {
    case 1:
        return _mm512_castsi128_si512(_mm_maskz_loadu_epi8(present, row));
    case 2:
        return _mm512_castsi128_si512(_mm_maskz_loadu_epi16(present, row));
    case 4:
        return _mm512_castsi256_si512(_mm256_maskz_loadu_epi32(present, row));
    default:
        return _mm512_maskz_loadu_epi64(present, row);
    }
}

/* Adds a band of eight columns, one a lane. Once unrolled, every index and byte mask is a constant. */
IFMA ALWAYS_INLINE void add_columns(struct sum *sum, const char *band, ptrdiff_t stride, int rows,
                                    __mmask8 present, const struct weight *weights, int size)
{
    struct products products = products_of(sum);
#pragma GCC unroll 4
    for (int digit = 0; digit < BAND_DIGITS; digit++) {
        int start = digit * COLUMN_DIGIT_BYTES;
        if (start >= rows * size)
            break;
        __m512i digits = _mm512_setzero_si512();
#pragma GCC unroll 6
        for (int row = start / size; row * size < start + COLUMN_DIGIT_BYTES; row++) {
            int offset = row * size - start;
            unsigned element = (1U << size) - 1;
            unsigned bytes =
                (offset < 0 ? element >> -offset : element << offset) & ((1U << COLUMN_DIGIT_BYTES) - 1);
            if (row < rows)
                digits =
                    _mm512_mask_permutexvar_epi8(digits, bytes * EACH_BYTE, byte_indices(8 * size, -offset),
                                                 load_elements(band + row * stride, present, size));
        }
        multiply_add(&products, digits, &weights[digit]);
    }
    *sum = sum_of(&products);
}

IFMA ALWAYS_INLINE void add_band(struct sum *sums, const struct tile *tile, size_t first_row, int rows,
                                 int size)
{
    ptrdiff_t stride = tile->row_stride;
    const char *band = tile->data + (ptrdiff_t)first_row * stride;
    const struct weight *weights = &column_weights[first_row * size / COLUMN_DIGIT_BYTES];
    size_t left = tile->columns;
    ptrdiff_t ahead = (ptrdiff_t)(PREFETCH_BYTES / (left * size) + BAND_BYTES / size) * stride;
    for (; left >= IFMA_LANES; left -= IFMA_LANES, band += IFMA_LANES * size) {
        if (left / IFMA_LANES * IFMA_LANES * size % CACHE_LINE == 0 || left == tile->columns)
            for (int row = 0; row < rows; row++)
                prefetch(band, ahead + row * stride);
        add_columns(sums++, band, stride, rows, UINT8_MAX, weights, size);
    }
    if (left)
        add_columns(sums, band, stride, rows, (1U << left) - 1, weights, size);
}

IFMA ALWAYS_INLINE void add_tile(struct sum *sums, const struct tile *tile, int size)
{
    size_t band_rows = BAND_BYTES / size, row = 0;
    for (; row + band_rows <= tile->rows; row += band_rows)
        add_band(sums, tile, row, (int)band_rows, size);
    if (row < tile->rows)
        add_band(sums, tile, row, (int)(tile->rows - row), size);
}

/* Horner's rule, eight columns at a time. */
IFMA ALWAYS_INLINE struct sum join_sums(const struct sum *sums, size_t count, factor next_column)
{
    struct sum total = sums[--count];
    if (count == 0)
        return total;
    factor next_sum = next_column;
    for (int columns = 1; columns < IFMA_LANES; columns *= 2)
        next_sum = residue_scale(next_sum, next_sum);
    struct weight by[SUM_LIMBS];
    for (int i = 0; i < SUM_LIMBS; i++)
        by[i] = weight_of(residue_scale(limb_places[i], next_sum));
    while (count--) {
        struct products products = products_of(&sums[count]);
        multiply_add_sum(&products, total, by);
        total = sum_of(&products);
    }
    return total;
}

IFMA static residue ifma_tile(const struct tile *tile)
{
    struct sum sums[TILE_MAX_COLUMNS / IFMA_LANES];
    size_t count = 0;
    do
        sums[count] = (struct sum){0};
    while (++count * IFMA_LANES < tile->columns);

    if (tile->element_size == 1)
        add_tile(sums, tile, 1);
    else if (tile->element_size == 2)
        add_tile(sums, tile, 2);
    else if (tile->element_size == 4)
        add_tile(sums, tile, 4);
    else
        add_tile(sums, tile, 8);

    struct sum joined = join_sums(sums, count, tile->next_column);
    uint64_t limbs[SUM_LIMBS][IFMA_LANES];
    for (int i = 0; i < SUM_LIMBS; i++)
        _mm512_storeu_si512(limbs[i], joined.limbs[i]);
    residue total = 0;
    for (size_t lane = smaller(tile->columns, IFMA_LANES); lane--;) {
        uint128 state = 0;
        for (int i = 0; i < SUM_LIMBS; i++)
            state = residue_absorb_limb(state, limbs[i][lane]);
        total = residue_add(residue_scale(total, tile->next_column), residue_of(state));
    }
    return total;
}

const struct digest_kernel kernel_ifma = {"avx512-ifma",    CPU_IFMA | CPU_AVX2 | CPU_BMI2 | CPU_ADX,
                                          PREFETCH_BYTES,   ifma_bytes,
                                          ifma_tile,        .narrow = &kernel_avx2,
                                          .runs = avx2_runs};
