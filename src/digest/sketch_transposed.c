/* Folds the rows of a transposed float32 matrix where they lie: a vector holds one value of each of four
 * rows. */
#include "digest/sketch_floats.h"

enum {
    BLOCK_ROWS = 64,
    BUCKET_VALUES = SKETCH_CHUNK / SKETCH_BUCKETS /* of a row in a chunk */
};

FMA ALWAYS_INLINE void add_quad(double *bucket, const char *column, ptrdiff_t apart, size_t count, size_t row,
                                size_t end, const __m256d *weights, double sign, __m256d *squares)
{
    __m256d sum = _mm256_setzero_pd();
    for (size_t i = 0; i < count; i++) {
        const char *floats = column + (ptrdiff_t)i * apart + row * sizeof(float);
        __m256d values =
            _mm256_cvtps_pd(end - row == 4 ? *(const __m128_u *)floats : load_below(floats, 0, end - row));
        sum = _mm256_fmadd_pd(values, weights[i], sum);
        squares[i % QUADS] = _mm256_fmadd_pd(values, values, squares[i % QUADS]);
    }
    *(quad *)&bucket[row] += sign * sum;
}

/* Adds the `count` columns that go in one bucket to its sum for each row, and returns their squares. */
FMA ALWAYS_INLINE __m256d add_columns(double *bucket, const char *first, ptrdiff_t apart, size_t count,
                                      size_t rows, const double *first_weight, double sign, ptrdiff_t ahead)
{
    __m256d weights[BUCKET_VALUES], squares[QUADS] = {0};
    for (size_t i = 0; i < count; i++) {
        weights[i] = _mm256_set1_pd(first_weight[i * SKETCH_BUCKETS]);
        for (size_t at = 0; at < rows * sizeof(float); at += CACHE_LINE)
            prefetch(first + at, (ptrdiff_t)i * apart + ahead);
    }
    size_t row = 0;
    for (; row + 4 <= rows; row += 4)
        add_quad(bucket, first, apart, count, row, row + 4, weights, sign, squares);
    if (row < rows)
        add_quad(bucket, first, apart, count, row, rows, weights, sign, squares);
    return (squares[0] + squares[1]) + (squares[2] + squares[3]);
}

/* Returns the sum of squares. */
FMA ALWAYS_INLINE double fold_block(const char *corner, size_t rows, size_t width, ptrdiff_t stride,
                                    double (*sums)[BLOCK_ROWS])
{
    for (int b = 0; b < SKETCH_BUCKETS; b++)
        for (size_t row = 0; row < BLOCK_ROWS; row += 4)
            *(quad *)&sums[b][row] = (quad){0};
    __m256d squares = _mm256_setzero_pd();
    for (size_t done = 0; done < width; done += SKETCH_CHUNK) {
        struct scatter scatter =
            width > SKETCH_CHUNK ? scatter_of(done / SKETCH_CHUNK) : (struct scatter){.sign = 1};
        size_t chunk = smaller(SKETCH_CHUNK, width - done);
        for (size_t b = 0; b < smaller(SKETCH_BUCKETS, chunk); b++) {
            double *bucket = sums[(b + scatter.rotation) % SKETCH_BUCKETS];
            const char *first = corner + (ptrdiff_t)(done + b) * stride;
            const double *weight = &sketch_weights[scatter.first_weight + b];
            ptrdiff_t apart = SKETCH_BUCKETS * stride,
                      ahead = (b + 1 < SKETCH_BUCKETS ? 1 : SKETCH_CHUNK - (ptrdiff_t)b) * stride;
            size_t count = (chunk - b + SKETCH_BUCKETS - 1) / SKETCH_BUCKETS;
            if (count == BUCKET_VALUES)
                squares +=
                    add_columns(bucket, first, apart, BUCKET_VALUES, rows, weight, scatter.sign, ahead);
            else if (count == BUCKET_VALUES / 2)
                squares +=
                    add_columns(bucket, first, apart, BUCKET_VALUES / 2, rows, weight, scatter.sign, ahead);
            else
                for (size_t i = 0; i < count; i++)
                    squares += add_columns(bucket, first + (ptrdiff_t)i * apart, apart, 1, rows,
                                           weight + i * SKETCH_BUCKETS, scatter.sign, ahead);
        }
    }
    return quad_total((quad *)&squares);
}

FMA bool sketch_transposed(const struct tensor_view *matrix, struct sketch *sketch)
{
    _Alignas(CACHE_LINE) double sums[SKETCH_BUCKETS][BLOCK_ROWS], buckets[BATCH_ROWS][SKETCH_BUCKETS];
    for (size_t first = 0; first < (size_t)matrix->shape[0]; first += BLOCK_ROWS) {
        size_t rows = smaller(BLOCK_ROWS, matrix->shape[0] - first);
        sketch->squares += fold_block((const char *)matrix->data + first * sizeof(float), rows,
                                      matrix->shape[1], matrix->strides[1] * (ptrdiff_t)sizeof(float), sums);
        if (!(sketch->squares <= DBL_MAX))
            return false;
        for (size_t done = 0; done < rows; done += BATCH_ROWS) {
            for (size_t r = 0; r < BATCH_ROWS; r++)
                for (int b = 0; b < SKETCH_BUCKETS; b += 4)
                    *(quad *)&buckets[r][b] = (quad){sums[b][done + r], sums[b + 1][done + r],
                                                     sums[b + 2][done + r], sums[b + 3][done + r]};
            add_rows(buckets, first + done, smaller(BATCH_ROWS, rows - done), sketch);
        }
    }
    return true;
}
