/* Sketches a transposed float32 matrix where it lies: a vector holds one value of each of four rows. */
#include "digest/sketch_floats.h"

#include <string.h>

enum {
    BLOCK_ROWS = 64,
    RING_SLOTS = 2 * SKETCH_BUCKETS,
    BUCKET_VALUES = SKETCH_CHUNK / SKETCH_BUCKETS /* of a row in a chunk */
};

/* The columns of a chunk that go in one bucket, as far as a block's rows go. */
struct columns {
    const char *first;
    size_t rows;
    ptrdiff_t apart, ahead; /* to the next of them, and to those that are read next */
    const double *weights;  /* SKETCH_BUCKETS apart */
    double sign;
};

/* Adds `count` columns to each row's `slot`, and returns their squares. */
FMA ALWAYS_INLINE __m256d add_columns(double *slot, struct columns columns, size_t count, bool whole_quads)
{
    __m256d weights[BUCKET_VALUES], squares[QUADS] = {0};
    for (size_t i = 0; i < count; i++) {
        weights[i] = _mm256_set1_pd(columns.weights[i * SKETCH_BUCKETS]);
        for (size_t at = 0; at < columns.rows * sizeof(float); at += CACHE_LINE)
            prefetch(columns.first + at, (ptrdiff_t)i * columns.apart + columns.ahead);
    }
    for (size_t row = 0; row < columns.rows; row += 4) {
        __m256d sum = _mm256_setzero_pd();
        for (size_t i = 0; i < count; i++) {
            const char *at = columns.first + (ptrdiff_t)i * columns.apart + row * sizeof(float);
            __m256d values =
                _mm256_cvtps_pd(whole_quads ? *(const __m128_u *)at : load_below(at, 0, columns.rows - row));
            __m256d *square = &squares[whole_quads ? i % QUADS : 0];
            sum = _mm256_fmadd_pd(values, weights[i], sum);
            *square = _mm256_fmadd_pd(values, values, *square);
        }
        *(quad *)&slot[row] += columns.sign * sum;
    }
    return (squares[0] + squares[1]) + (squares[2] + squares[3]);
}

/* Adds to each row's ring, which is a column of `slots`. Returns the sum of squares. */
FMA ALWAYS_INLINE double fold_block(const char *corner, size_t rows, size_t width, ptrdiff_t stride,
                                    double (*slots)[BLOCK_ROWS])
{
    quad squares = {0};
    for (size_t done = 0; done < width; done += SKETCH_CHUNK) {
        struct scatter scatter =
            width > SKETCH_CHUNK ? scatter_of(done / SKETCH_CHUNK) : (struct scatter){.sign = 1};
        size_t chunk = smaller(SKETCH_CHUNK, width - done);
        for (size_t b = 0; b < smaller(SKETCH_BUCKETS, chunk); b++) {
            ptrdiff_t to_next = b + 1 < SKETCH_BUCKETS ? 1 : SKETCH_CHUNK - (ptrdiff_t)b;
            struct columns columns = {corner + (ptrdiff_t)(done + b) * stride,
                                      rows,
                                      SKETCH_BUCKETS * stride,
                                      to_next * stride,
                                      &sketch_weights[scatter.first_weight + b],
                                      scatter.sign};
            double *slot = slots[scatter.rotation + b];
            size_t count = (chunk - b + SKETCH_BUCKETS - 1) / SKETCH_BUCKETS;
            if (rows % 4 == 0 && count == BUCKET_VALUES)
                squares += add_columns(slot, columns, BUCKET_VALUES, true);
            else if (rows % 4 == 0 && count == BUCKET_VALUES / 2)
                squares += add_columns(slot, columns, BUCKET_VALUES / 2, true);
            else
                squares += add_columns(slot, columns, count, false);
        }
    }
    return quad_total(&squares);
}

/* ring_read for four rows, whose rings use `used` slots. */
FMA ALWAYS_INLINE void read_rings(double (*slots)[BLOCK_ROWS], int used, size_t row,
                                  double (*buckets)[SKETCH_BUCKETS])
{
    for (int b = 0; b < SKETCH_BUCKETS; b += 4) {
        quad x[4];
        for (int i = 0; i < 4; i++) {
            x[i] = *(quad *)&slots[b + i][row];
            if (used == RING_SLOTS)
                x[i] += *(quad *)&slots[b + i + SKETCH_BUCKETS][row];
        }
        __m256d even[] = {_mm256_unpacklo_pd(x[0], x[1]), _mm256_unpacklo_pd(x[2], x[3])};
        __m256d odd[] = {_mm256_unpackhi_pd(x[0], x[1]), _mm256_unpackhi_pd(x[2], x[3])};
        *(quad *)&buckets[0][b] = _mm256_permute2f128_pd(even[0], even[1], 0x20);
        *(quad *)&buckets[1][b] = _mm256_permute2f128_pd(odd[0], odd[1], 0x20);
        *(quad *)&buckets[2][b] = _mm256_permute2f128_pd(even[0], even[1], 0x31);
        *(quad *)&buckets[3][b] = _mm256_permute2f128_pd(odd[0], odd[1], 0x31);
    }
}

FMA bool sketch_transposed(const struct tensor_view *matrix, struct sketch *sketch)
{
    _Alignas(CACHE_LINE) double slots[RING_SLOTS][BLOCK_ROWS], buckets[BATCH_ROWS][SKETCH_BUCKETS];
    size_t height = (size_t)matrix->shape[0], width = (size_t)matrix->shape[1];
    int used = width > SKETCH_CHUNK ? RING_SLOTS : SKETCH_BUCKETS;
    struct ring placed;
    ring_clear(&placed);
    for (size_t first = 0; first < height; first += BLOCK_ROWS) {
        size_t rows = smaller(BLOCK_ROWS, height - first);
        memset(slots, 0, used * sizeof *slots);
        sketch->squares += fold_block((const char *)matrix->data + first * sizeof(float), rows, width,
                                      matrix->strides[1] * (ptrdiff_t)sizeof(float), slots);
        if (!(sketch->squares <= DBL_MAX))
            return false;
        for (size_t done = 0; done < rows; done += BATCH_ROWS) {
            for (size_t r = 0; r < BATCH_ROWS; r += 4)
                read_rings(slots, used, done + r, &buckets[r]);
            add_rows(buckets, first + done, smaller(BATCH_ROWS, rows - done), &placed, sketch);
        }
    }
    ring_read(&placed, sketch->placed);
    return true;
}
