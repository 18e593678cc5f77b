/* Makes the sketch of a tensor. */
#include "digest/sketch.h"

#include "digest/cpu.h"
#include "digest/float_environment.h"
#include "digest/reals.h"
#include "digest/sketch_rows.h"

#ifdef __x86_64__
#include "digest/sketch_floats.h"
#endif

/* Returns the sum of squares. `values` is padded with zeros to a multiple of SKETCH_BUCKETS. */
ALWAYS_INLINE double fold(const double *values, size_t count, const quad *weights, quad *sums)
{
    quad squares[QUADS];
    for (int q = 0; q < QUADS; q++)
        sums[q] = squares[q] = (quad){0};
    for (size_t done = 0; done < count; done += SKETCH_BUCKETS, weights += QUADS) {
        const quad *group = (const quad *)&values[done];
        for (int q = 0; q < QUADS; q++) {
            sums[q] += group[q] * weights[q];
            squares[q] += group[q] * group[q];
        }
    }
    quad total = (squares[0] + squares[1]) + (squares[2] + squares[3]);
    return quad_total(&total);
}

ALWAYS_INLINE void remove_non_finite(double *values, size_t count, struct sketch *sketch)
{
    uint64_t nans = 0, removed = 0;
    for (size_t i = 0; i < count; i++) {
        bool finite = __builtin_fabs(values[i]) <= DBL_MAX;
        nans += __builtin_isnan(values[i]) != 0;
        removed += !finite;
        values[i] = finite ? values[i] : 0;
    }
    sketch->nans += nans;
    sketch->infinities += removed - nans;
}

/* Reads the next `count` values into `values`, and folds the finite ones into `sums`. */
ALWAYS_INLINE void read_chunk(struct reals *reals, double *values, size_t count, const quad *weights,
                              quad *sums, struct sketch *sketch)
{
    if (count % SKETCH_BUCKETS)
        for (int q = 0; q < QUADS; q++)
            ((quad *)&values[count - count % SKETCH_BUCKETS])[q] = (quad){0};
    reals_read(reals, values, count);
    double squares = fold(values, count, weights, sums);
    if (!(squares <= DBL_MAX)) {
        remove_non_finite(values, count, sketch);
        squares = fold(values, count, weights, sums);
    }
    sketch->squares += squares;
}

ALWAYS_INLINE void add_chunk(struct reals *reals, double *values, size_t count, uint64_t chunk,
                             struct ring *row, struct sketch *sketch)
{
    struct scatter scatter = scatter_of(chunk);
    quad sums[QUADS];
    read_chunk(reals, values, count, weights_of(&scatter), sums, sketch);
    ring_add(row, &scatter, sums);
}

ALWAYS_INLINE void read_row(struct reals *reals, uint64_t width, double *buckets, struct sketch *sketch)
{
    _Alignas(CACHE_LINE) double values[SKETCH_CHUNK];
    if (width <= SKETCH_CHUNK) {
        read_chunk(reals, values, width, (const quad *)sketch_weights, (quad *)buckets, sketch);
        return;
    }
    struct ring row;
    ring_clear(&row);
    for (uint64_t done = 0; done < width; done += SKETCH_CHUNK)
        add_chunk(reals, values, smaller(SKETCH_CHUNK, width - done), done / SKETCH_CHUNK, &row, sketch);
    ring_read(&row, buckets);
}

static bool is_wide_transpose(const struct tensor_view *tensor)
{
    return tensor->ndim == 2 && tensor->strides && tensor->strides[0] == 1 && tensor->strides[1] != 1 &&
           tensor->shape[1] > SKETCH_CHUNK && real_dtype(tensor->dtype) == tensor->dtype;
}

/* read_row for a batch of rows, a chunk of each in turn, while the cache lines that they share are at hand.
 */
ALWAYS_INLINE void read_transposed_rows(struct reals *reals, const struct tensor_view *tensor, uint64_t first,
                                        size_t rows, double (*buckets)[SKETCH_BUCKETS], struct sketch *sketch)
{
    _Alignas(CACHE_LINE) double values[SKETCH_CHUNK];
    struct ring rings[BATCH_ROWS] = {0};
    ptrdiff_t size = (ptrdiff_t)reals->size, stride = tensor->strides[1] * size;
    for (int64_t done = 0; done < tensor->shape[1]; done += SKETCH_CHUNK) {
        int64_t shape[] = {(int64_t)rows, (int64_t)smaller(SKETCH_CHUNK, tensor->shape[1] - done)};
        const char *corner = (const char *)tensor->data + first * size + done * stride;
        reals_start(reals, &(struct tensor_view){corner, tensor->dtype, 2, shape, tensor->strides});
        for (size_t r = 0; r < rows; r++) {
            for (size_t i = r; i < SKETCH_CHUNK; i += rows)
                prefetch(corner, (SKETCH_CHUNK + (ptrdiff_t)i) * stride);
            add_chunk(reals, values, shape[1], done / SKETCH_CHUNK, &rings[r], sketch);
        }
    }
    for (size_t r = 0; r < rows; r++)
        ring_read(&rings[r], buckets[r]);
}

ALWAYS_INLINE void sketch_rows(struct reals *reals, const struct tensor_view *tensor, uint64_t rows,
                               uint64_t width, struct sketch *sketch)
{
    _Alignas(CACHE_LINE) double buckets[BATCH_ROWS][SKETCH_BUCKETS];
    struct ring placed;
    ring_clear(&placed);
    for (uint64_t first = 0; first < rows; first += BATCH_ROWS) {
        size_t count = smaller(BATCH_ROWS, rows - first);
        if (is_wide_transpose(tensor))
            read_transposed_rows(reals, tensor, first, count, buckets, sketch);
        else
            for (size_t r = 0; r < count; r++)
                read_row(reals, width, buckets[r], sketch);
        add_rows(buckets, first, count, &placed, sketch);
    }
    ring_read(&placed, sketch->placed);
}

/* Rows of one value are placed like the values of one row. */
ALWAYS_INLINE void sketch_single_values(struct reals *reals, uint64_t rows, struct sketch *sketch)
{
    _Alignas(CACHE_LINE) double values[SKETCH_CHUNK];
    double sums[SKETCH_BUCKETS] = {0}, sizes[SKETCH_BUCKETS] = {0};
    struct ring placed;
    ring_clear(&placed);
    for (uint64_t done = 0; done < rows; done += SKETCH_CHUNK) {
        size_t count = smaller(SKETCH_CHUNK, rows - done);
        add_chunk(reals, values, count, done / SKETCH_CHUNK, &placed, sketch);
        for (size_t group = 0; group < count; group += SKETCH_BUCKETS) {
#pragma GCC unroll 1
            for (int b = 0; b < SKETCH_BUCKETS; b++) {
                sums[b] += values[group + b];
                sizes[b] += __builtin_fabs(values[group + b]);
            }
        }
    }
    ring_read(&placed, sketch->placed);

    double sum = 0, size = 0;
    for (int b = 0; b < SKETCH_BUCKETS; b++) {
        sum += sums[b];
        size += sizes[b];
    }
    set_unordered_of_values(sum, size, sketch);
}

ALWAYS_INLINE void sketch_any(const struct tensor_view *tensor, struct sketch *sketch)
{
    struct reals reals;
    uint64_t count = reals_start(&reals, tensor);
    if (count == 0)
        return;
    uint64_t rows = tensor->ndim ? (uint64_t)tensor->shape[0] : 1;
    if (count == rows)
        sketch_single_values(&reals, rows, sketch);
    else
        sketch_rows(&reals, tensor, rows, count / rows, sketch);

    /* With a bucket for each value, distances are exact. */
    if (count <= SKETCH_BUCKETS) {
        memset(sketch->placed, 0, sizeof sketch->placed);
        reals_start(&reals, tensor);
        reals_read(&reals, sketch->placed, count);
        remove_non_finite(sketch->placed, count, &(struct sketch){0});
    }
}

/* These are not inlined, so that no arithmetic can move outside the borrowed floating-point environment. */
__attribute__((noinline)) static void sketch_portable(const struct tensor_view *tensor, struct sketch *sketch)
{
    sketch_any(tensor, sketch);
}

#ifdef __x86_64__
__attribute__((noinline, target("avx2"))) static void sketch_avx2(const struct tensor_view *tensor,
                                                                  struct sketch *sketch)
{
    sketch_any(tensor, sketch);
}

/* False if the general code is needed. */
static bool sketch_as_floats(const struct tensor_view *tensor, struct sketch *sketch)
{
    uint64_t width = 1, rows = tensor->ndim ? (uint64_t)tensor->shape[0] : 1;
    for (int dim = 1; dim < tensor->ndim; dim++)
        width *= (uint64_t)tensor->shape[dim];
    if (rows * width <= SKETCH_BUCKETS)
        return false;
    if (tensor->dtype == DTYPE_BFLOAT16)
        return (width == 1 ? rows : width) % SKETCH_BUCKETS == 0 && !is_wide_transpose(tensor) &&
               sketch_floats(tensor, sketch);
    if (tensor->dtype != DTYPE_FLOAT32)
        return false;
    if (tensor->ndim == 2 && tensor->strides && tensor->strides[0] == 1 && rows >= 4 && width > 1)
        return sketch_transposed(tensor, sketch);
    return sketch_floats(tensor, sketch);
}

static void sketch_fastest(const struct tensor_view *tensor, struct sketch *sketch)
{
    if (!cpu_has(CPU_AVX2 | CPU_FMA)) {
        sketch_portable(tensor, sketch);
    } else if (!sketch_as_floats(tensor, sketch)) {
        *sketch = (struct sketch){0};
        sketch_avx2(tensor, sketch);
    }
}
#else
#define sketch_fastest sketch_portable
#endif

void sketch_tensor(const struct tensor_view *tensor, struct sketch *sketch)
{
    *sketch = (struct sketch){0};
    struct float_environment saved = float_environment_borrow();
    sketch_fastest(tensor, sketch);
    float_environment_restore(saved);
}
