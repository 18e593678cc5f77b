/* Sketches float32 and bfloat16 in row-major order, without first copying them as doubles. */
#include "digest/sketch_floats.h"

#include "digest/reals.h"

struct totals {
    quad squares;
    quad sums, sizes; /* only for rows of one value */
};

struct chunk {
    quad buckets[QUADS], squares[QUADS], sums[2], sizes[2];
};

FMA ALWAYS_INLINE void add_floats(struct chunk *chunk, int q, __m128 floats, const quad *weights)
{
    __m256d values = _mm256_cvtps_pd(floats);
    chunk->buckets[q] = _mm256_fmadd_pd(values, weights[q], chunk->buckets[q]);
    chunk->squares[q] = _mm256_fmadd_pd(values, values, chunk->squares[q]);
    chunk->sums[q % 2] += values;
    chunk->sizes[q % 2] += QUAD_ABS(values);
}

FMA ALWAYS_INLINE void add_group(struct chunk *chunk, const char *from, size_t size, const quad *weights)
{
    prefetch(from, PREFETCH_BYTES);
    for (int q = 0; q < QUADS; q++) {
        const __m128i_u *at = (const __m128i_u *)(from + 4 * size * q);
        __m128i bits =
            size == sizeof(float) ? *at : _mm_unpacklo_epi16(_mm_setzero_si128(), _mm_loadl_epi64(at));
        add_floats(chunk, q, (__m128)bits, weights);
    }
}

/* Folds the next `count` values into `buckets`. What the caller does not read of `totals` costs nothing. */
FMA ALWAYS_INLINE void fold(struct reals *reals, size_t size, size_t count, const quad *weights,
                            quad *buckets, struct totals *totals)
{
    const char *from = reals_take(reals, count);
    struct chunk chunk;
    for (int q = 0; q < QUADS; q++)
        chunk.buckets[q] = chunk.squares[q] = chunk.sums[q % 2] = chunk.sizes[q % 2] = (quad){0};
    for (; count >= SKETCH_BUCKETS; count -= SKETCH_BUCKETS, weights += QUADS, from += SKETCH_BUCKETS * size)
        add_group(&chunk, from, size, weights);
    if (count && size == sizeof(float))
        for (int q = 0; q < QUADS; q++)
            add_floats(&chunk, q, load_below(from, 4 * q, count), weights);
    for (int q = 0; q < QUADS; q++)
        buckets[q] = chunk.buckets[q];
    totals->squares += (chunk.squares[0] + chunk.squares[1]) + (chunk.squares[2] + chunk.squares[3]);
    totals->sums += chunk.sums[0] + chunk.sums[1];
    totals->sizes += chunk.sizes[0] + chunk.sizes[1];
}

FMA ALWAYS_INLINE void fold_chunks(struct reals *reals, size_t size, uint64_t count, double *buckets,
                                   struct totals *totals)
{
    struct ring ring;
    ring_clear(&ring);
    for (uint64_t done = 0; done < count; done += SKETCH_CHUNK) {
        struct scatter scatter = scatter_of(done / SKETCH_CHUNK);
        quad sums[QUADS];
        fold(reals, size, smaller(SKETCH_CHUNK, count - done), weights_of(&scatter), sums, totals);
        ring_add(&ring, &scatter, sums);
    }
    ring_read(&ring, buckets);
}

/* Returns the sum of squares. */
FMA ALWAYS_INLINE double fold_rows(struct reals *reals, size_t size, size_t rows, uint64_t width,
                                   double (*buckets)[SKETCH_BUCKETS])
{
    struct totals totals = {0};
    for (size_t r = 0; r < rows; r++) {
        if (width <= SKETCH_CHUNK)
            fold(reals, size, width, (const quad *)sketch_weights, (quad *)buckets[r], &totals);
        else
            fold_chunks(reals, size, width, buckets[r], &totals);
    }
    return quad_total(&totals.squares);
}

FMA bool sketch_floats(const struct tensor_view *tensor, struct sketch *sketch)
{
    struct reals reals;
    uint64_t count = reals_start(&reals, tensor), rows = (uint64_t)tensor->shape[0];
    if (count == rows) {
        struct totals totals = {0};
        if (reals.size == sizeof(float))
            fold_chunks(&reals, sizeof(float), count, sketch->placed, &totals);
        else
            fold_chunks(&reals, sizeof(uint16_t), count, sketch->placed, &totals);
        set_unordered_of_values(quad_total(&totals.sums), quad_total(&totals.sizes), sketch);
        sketch->squares = quad_total(&totals.squares);
        return sketch->squares <= DBL_MAX;
    }
    _Alignas(CACHE_LINE) double buckets[BATCH_ROWS][SKETCH_BUCKETS];
    struct ring placed;
    ring_clear(&placed);
    for (uint64_t first = 0, width = count / rows; first < rows; first += BATCH_ROWS) {
        size_t batch = smaller(BATCH_ROWS, rows - first);
        sketch->squares += reals.size == sizeof(float)
                               ? fold_rows(&reals, sizeof(float), batch, width, buckets)
                               : fold_rows(&reals, sizeof(uint16_t), batch, width, buckets);
        if (!(sketch->squares <= DBL_MAX))
            return false;
        add_rows(buckets, first, batch, &placed, sketch);
    }
    ring_read(&placed, sketch->placed);
    return true;
}
