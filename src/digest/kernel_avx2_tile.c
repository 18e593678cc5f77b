/* The digest of a transposed matrix with AVX2. A vector holds a digit of each of a group of columns. */
#include "digest/avx2_sums.h"

enum {
    NEAR_STEPS = 2, /* how far down a band lines are moved up from the second-level cache */
    CROWDED_STRIDE = 4096,
    NARROW_MIN_ROWS = 512
};

/* Part of a group of columns, of at most ROUND_STEPS steps. */
struct group {
    const char *data;
    size_t element_size, rows;
    ptrdiff_t stride;
    const struct short_weight *weights;
    uintptr_t ahead; /* the first line to prefetch, of one for every two steps */
    ptrdiff_t ahead_stride;
    __m256i *stash; /* if not NULL, gets the VECTOR bytes before each row */
};

/* How far along each row of a band lines are fetched from memory. */
static size_t lead_bytes(size_t width)
{
    return smaller(width, (width < 2048 ? 2 : 4) * (size_t)CACHE_LINE);
}

/* Elements smaller than a digit come from several rows. */
ALWAYS_INLINE size_t rows_a_step(size_t size)
{
    return size < DIGIT ? DIGIT / size : 1;
}

AVX2 ALWAYS_INLINE void add_step(struct sums *sums, const char *at, ptrdiff_t stride, size_t rows,
                                 const struct short_weight *by, size_t size)
{
    if (size >= DIGIT) {
        add_digits(sums, at, by);
        return;
    }
    __m256i digits = _mm256_setzero_si256();
    for (size_t row = 0; row < rows; row++) {
        const __m128i_u *elements = (const __m128i_u *)(at + (ptrdiff_t)row * stride);
        __m256i wide = size == 1 ? _mm256_cvtepu8_epi32(_mm_loadl_epi64(elements))
                                 : _mm256_cvtepu16_epi32(_mm_loadu_si128(elements));
        digits |= _mm256_slli_epi32(wide, (int)(8 * size * row));
    }
    add_halves(sums, digits, _mm256_srli_epi64(digits, 32), by);
}

AVX2 ALWAYS_INLINE void add_steps(struct sums *sums, struct group group, size_t size, bool stash)
{
    size_t rows = group.rows, step_rows = rows_a_step(size);
    ptrdiff_t step = (ptrdiff_t)step_rows * group.stride;
    const char *at = group.data;
    const struct short_weight *by = group.weights;
    for (; rows >= 2 * step_rows; rows -= 2 * step_rows, by += 2, at += 2 * step) {
        prefetch((const char *)group.ahead, 0);
        group.ahead += group.ahead_stride;
        prefetch_near(at, NEAR_STEPS * step);
        prefetch_near(at, (NEAR_STEPS + 1) * step);
        add_step(sums, at, group.stride, step_rows, by, size);
        add_step(sums, at + step, group.stride, step_rows, by + 1, size);
        if (stash) {
            *group.stash++ = *(const __m256i_u *)(at - VECTOR);
            *group.stash++ = *(const __m256i_u *)(at + step - VECTOR);
        }
    }
    prefetch((const char *)group.ahead, 0);
    if (stash && rows)
        *group.stash = *(const __m256i_u *)(at - VECTOR);
    for (; rows; rows -= smaller(rows, step_rows), by++, at += step)
        add_step(sums, at, group.stride, smaller(rows, step_rows), by, size);
}

/* Multiplies the sums so far by `scale`, if there is one, and goes down the group. */
AVX2 __attribute__((noinline)) static void add_group(struct sums *so_far, const struct short_weight *scale,
                                                     const struct group *group)
{
    struct sums sums;
#pragma GCC unroll 10
    for (int i = 0; i < 2 * SHORT_LIMBS; i++)
        sums.limbs[i % 2][i / 2] = so_far->limbs[i % 2][i / 2];
    if (scale)
        scale_sums(&sums, scale);
    if (group->element_size == 1)
        add_steps(&sums, *group, 1, false);
    else if (group->element_size == 2)
        add_steps(&sums, *group, 2, false);
    else if (group->stash)
        add_steps(&sums, *group, DIGIT, true);
    else
        add_steps(&sums, *group, DIGIT, false);
#pragma GCC unroll 10
    for (int i = 0; i < 2 * SHORT_LIMBS; i++)
        so_far->limbs[i % 2][i / 2] = sums.limbs[i % 2][i / 2];
}

/* Each digit's sum, divided by 2^64. */
AVX2 __attribute__((noinline)) static void reduce_sums(const struct sums *sums, residue *values)
{
    for (int half = 0; half < 2; half++) {
        struct sum_words words = words_of(*sums, half);
        for (int lane = 0; lane < DIGITS / 2; lane++)
            values[2 * lane + half] = residue_of(absorb_lane(0, &words, lane));
    }
}

/* a * by + b */
AVX2 __attribute__((noinline)) static residue scale_add(residue a, factor by, residue b)
{
    return residue_add(residue_scale(a, by), b);
}

/* The share of the rows and columns that fill no vector. */
static residue tile_from(const struct tile *whole, size_t first_row, size_t first_column)
{
    struct tile rest = *whole;
    rest.rows -= first_row;
    rest.columns -= first_column;
    if (rest.rows == 0 || rest.columns == 0)
        return 0;
    rest.data += (ptrdiff_t)first_row * rest.row_stride + first_column * rest.element_size;
    return residue_scale(kernel_mulx.tile(&rest),
                         factor_shift(first_row * rest.element_size + first_column * rest.column_place));
}

/* Horner's rule, from the last group of a band of rows to the first. The groups that share a cache line take
 * turns at prefetching for the rows, and run on into the next band. */
AVX2 static void add_band(struct sums *sums, const struct group *band, size_t width, size_t group_bytes,
                          const struct short_weight *next_group)
{
    size_t lead = lead_bytes(width), turns = CACHE_LINE / group_bytes;
    /* Such rows compete for one set of the cache, so a line would be gone before its other half is read. */
    bool crowded = group_bytes == VECTOR && band->stride % CROWDED_STRIDE == 0;
    __m256i stash[ROUND_STEPS];
    struct group group = *band;
    group.ahead_stride = (ptrdiff_t)turns * band->stride;
    for (size_t at = width, turn = 0; at; turn = (turn + 1) & (turns - 1)) {
        const struct short_weight *scale = at == width ? NULL : next_group;
        at -= group_bytes;
        bool stashed = group.stash;
        group.data = stashed ? (const char *)stash : band->data + at;
        group.stride = stashed ? VECTOR : band->stride;
        group.stash = crowded && !stashed && at ? stash : NULL;
        group.ahead = (uintptr_t)(band->data + at) + turn * band->stride - lead;
        if (at < lead)
            group.ahead += band->rows * band->stride + width;
        add_group(sums, scale, &group);
    }
}

AVX2 static residue wide_tile(const struct tile *tile)
{
    size_t size = tile->element_size, group_columns = size > DIGIT ? DIGITS / 2 : DIGITS;
    size_t columns = tile->columns & -group_columns, band_rows = ROUND_STEPS * rows_a_step(size), row = 0;
    for (size_t i = 0; i < smaller(band_rows, tile->rows); i++)
        for (size_t back = 0; back < lead_bytes(columns * size); back += CACHE_LINE)
            prefetch(tile->data + columns * size - 1 - back, (ptrdiff_t)i * tile->row_stride);

    const struct round_weights *weights = size > DIGIT ? &word_weights : &digit_weights;
    struct short_weight next_group[SUM_PIECES];
    factor up = factor_shift(group_columns * tile->column_place);
    for (int piece = 0; piece < SUM_PIECES; piece++)
        next_group[piece] = short_weight_of(scale_add(piece_places[piece], up, 0));

    struct sums total = {0};
    for (;; row += band_rows) {
        struct group band = {tile->data + (ptrdiff_t)row * tile->row_stride, size,
                             smaller(band_rows, tile->rows - row), tile->row_stride, weights->steps};
        struct sums sums = {0};
        add_band(&sums, &band, columns * size, group_columns * size, next_group);
        if (row)
            add_group(&total, weights->down, &(struct group){0});
        for (int i = 0; i < 2 * SHORT_LIMBS; i++)
            total.limbs[i % 2][i / 2] = _mm256_add_epi64(total.limbs[i % 2][i / 2], sums.limbs[i % 2][i / 2]);
        if (row + band.rows == tile->rows)
            break;
    }

    residue values[DIGITS], joined = 0;
    reduce_sums(&total, values);
    for (size_t i = group_columns; i--;)
        joined = scale_add(joined, tile->next_column,
                           size > DIGIT ? scale_add(values[2 * i + 1], factor_shift(DIGIT), values[2 * i])
                                        : values[i]);
    return scale_add(joined, factor_shift(row * size), tile_from(tile, 0, columns));
}

/* Too few columns to fill a vector, but no gaps, as in an RGB image: DIGITS rows fill a vector a column. */
AVX2 static residue narrow_tile(const struct tile *tile)
{
    struct sums totals[DIGITS - 1] = {0};
    size_t columns = tile->columns, steps = tile->rows / DIGITS, done = 0;
    ptrdiff_t stride = DIGITS * tile->row_stride;
    for (;; done += ROUND_STEPS) {
        for (size_t i = 0; i < columns; i++) {
            struct group group = {tile->data + (ptrdiff_t)done * stride + i * VECTOR,
                                  DIGIT,
                                  smaller(ROUND_STEPS, steps - done),
                                  stride,
                                  vector_weights.steps,
                                  .ahead = (uintptr_t)tile->data + (done + ROUND_STEPS) * stride +
                                           i * ROUND_STEPS * VECTOR,
                                  .ahead_stride = CACHE_LINE};
            add_group(&totals[i], done ? vector_weights.down : NULL, &group);
        }
        if (steps - done <= ROUND_STEPS)
            break;
    }

    residue values[DIGITS * (DIGITS - 1)], joined = 0;
    for (size_t i = 0; i < columns; i++)
        reduce_sums(&totals[i], &values[i * DIGITS]);
    for (size_t column = columns; column--;) {
        residue sum = 0;
        for (size_t row = 0; row < DIGITS; row++)
            sum = scale_add(values[row * columns + column], factor_shift(row * DIGIT), sum);
        joined = scale_add(joined, tile->next_column, sum);
    }
    return scale_add(joined, factor_shift(done * VECTOR), tile_from(tile, steps * DIGITS, 0));
}

residue avx2_tile(const struct tile *tile)
{
    size_t width = tile->columns * tile->element_size;
    if (tile->columns >= DIGITS || width >= VECTOR)
        return wide_tile(tile);
    if (tile->element_size == DIGIT && tile->row_stride == (ptrdiff_t)width && tile->rows >= NARROW_MIN_ROWS)
        return narrow_tile(tile);
    return kernel_mulx.tile(tile);
}
