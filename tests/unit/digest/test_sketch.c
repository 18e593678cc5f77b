/* What holds exactly for sketches. */
#include "digest/cpu.h"
#include "digest/sketch.h"
#include "tests/unit/digest/random_tensor.h"
#include "tests/unit/suite.h"

#include <fenv.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

static struct sketch sketch_matrix(const void *data, enum dtype dtype, int64_t rows, int64_t width)
{
    struct sketch sketch;
    sketch_tensor(&(struct tensor_view){data, dtype, 2, (int64_t[]){rows, width}, NULL}, &sketch);
    return sketch;
}

static bool near(double a, double b, double size)
{
    return a == b || (isnan(a) && isnan(b)) || fabs(a - b) <= 1e-13 * size;
}

/* Except in `placed`, the order of additions depends on the code path. */
static void check_same(const struct sketch *a, const struct sketch *b)
{
    double norm = isfinite(a->squares) ? sqrt(a->squares) : 0, size = norm;
    for (int i = 0; i < SKETCH_BUCKETS; i++)
        size = fmax(size, fabs(a->unordered[i]));
    bool equal =
        near(a->squares, b->squares, norm * norm) && a->nans == b->nans && a->infinities == b->infinities;
    for (int i = 0; i < SKETCH_BUCKETS; i++)
        equal = equal && near(a->placed[i], b->placed[i], 0) && near(a->unordered[i], b->unordered[i], size);
    ck_assert(equal);
}

static void fill_uniform(double *values, size_t count, uint64_t *seed)
{
    for (size_t i = 0; i < count; i++)
        values[i] = (double)(int64_t)test_random(seed) * 0x1p-63;
}

/* Against plain code on a contiguous copy in float64. */
static void check_and_free(struct test_tensor *tensor)
{
    enum dtype dtype = tensor->view.dtype;
    size_t size = dtype_size(dtype) / (dtype >= DTYPE_COMPLEX32 && dtype <= DTYPE_COMPLEX128 ? 2 : 1);
    int64_t count = (int64_t)(tensor->size / size), rows = tensor->view.ndim ? tensor->shape[0] : 1;
    double *values = malloc((count + 1) * sizeof *values);
    uint64_t nans = 0, infinities = 0;
    for (int64_t at = 0; at < count; at++) {
        values[at] = dtype_value(dtype, tensor->row_major + at * size);
        nans += isnan(values[at]) != 0;
        infinities += isinf(values[at]) != 0;
        values[at] = isfinite(values[at]) ? values[at] : 0;
    }
    unsigned features = atomic_exchange(&cpu_features, CPU_ANY);
    struct sketch expected = sketch_matrix(values, DTYPE_FLOAT64, rows, rows ? count / rows : 0), actual;
    expected.nans = nans;
    expected.infinities = infinities;
    atomic_store(&cpu_features, features);
    sketch_tensor(&tensor->view, &actual);
    check_same(&actual, &expected);
    free(values);
    test_tensor_free(tensor);
}

START_TEST(only_values_matter_and_not_strides_type_or_cpu)
{
    uint64_t seed = 1;
    for (int i = 0; i < 5000; i++) {
        struct test_tensor tensor;
        test_tensor_random(&tensor, &seed);
        check_and_free(&tensor);
    }
}
END_TEST

/* Random bytes nearly always hold a NaN, which takes floats off their fast paths. */
START_TEST(ordinary_floats_in_rows_of_any_length)
{
    uint64_t seed = 5;
    for (int i = 0; i < 1200; i++) {
        bool bfloat = i % 5 == 0, transposed = i % 2;
        int64_t rows = 1 + (int64_t)(test_random(&seed) % (i % 7 ? 20 : 150)), gap = i % 3 ? 0 : 5;
        int64_t width = (1 + (int64_t)(test_random(&seed) % (bfloat ? 20 : 300))) * (bfloat ? 16 : 1);
        if (i % 11 == 0) {
            rows = width;
            width = 1;
        }
        struct test_tensor tensor = {{.dtype = bfloat ? DTYPE_BFLOAT16 : DTYPE_FLOAT32, .ndim = 2},
                                     {rows, width},
                                     {transposed ? 1 : width + gap, transposed ? rows + gap : 1}};
        test_tensor_fill(&tensor, &seed);
        size_t size = dtype_size(tensor.view.dtype);
        int64_t infinite = i % 13 ? -1 : (int64_t)(test_random(&seed) % (uint64_t)(rows * width));
        for (int64_t at = 0; at < rows * width; at++) {
            float value = at == infinite ? INFINITY : (float)(int64_t)test_random(&seed) * 0x1p-63F;
            const char *leading = (const char *)&value + sizeof value - size;
            int64_t offset = at / width * tensor.strides[0] + at % width * tensor.strides[1];
            memcpy((char *)tensor.view.data + offset * size, leading, size);
            memcpy(tensor.row_major + at * size, leading, size);
        }
        check_and_free(&tensor);
    }
}
END_TEST

/* Stored traces hold sketches made by version 0.1.0, which gave these. */
START_TEST(known_sketches)
{
    static const struct {
        int64_t rows, width;
        double placed, unordered, squares;
    } known[] = {
        {3, 4, -470.03125, -52.064315524513432, 487.07177734375},
        {1000, 1, 1931.7539391517639, 88622.28125, 22536.877685546875},
        {70, 10, -1983.6196911750485, 35.888972875705136, 15990.19140625},
        {70, 128, 339.31692328811914, -393.71507178913248, 203591.38598632812},
        {70, 300, 1094.2504334197474, -508.20238195810549, 477093.49340820312},
    };
    static float values[70 * 300];
    for (size_t i = 0; i < sizeof values / sizeof *values; i++)
        values[i] = (float)(i * i % 1009) / 64 - 7;
    for (size_t i = 0; i < sizeof known / sizeof *known; i++) {
        struct sketch sketch = sketch_matrix(values, DTYPE_FLOAT32, known[i].rows, known[i].width);
        double placed = 0, unordered = 0;
        for (int b = 0; b < SKETCH_BUCKETS; b++) {
            volatile double product = (b + 1) * sketch.placed[b]; /* never fused with the sum */
            placed += product;
            unordered += (b + 1) * sketch.unordered[b];
        }
        ck_assert_double_eq(placed, known[i].placed);
        ck_assert_double_eq_tol(unordered, known[i].unordered, 1e-9);
        ck_assert_double_eq_tol(sketch.squares, known[i].squares, 1e-9);
    }
}
END_TEST

START_TEST(small_tensors_have_exact_distances)
{
    uint64_t seed = 2;
    for (int rows = 1; rows <= SKETCH_BUCKETS; rows++) {
        for (int width = 1; rows * width <= SKETCH_BUCKETS; width++) {
            double x[SKETCH_BUCKETS], y[SKETCH_BUCKETS], gap = 0, x_norm = 0, y_norm = 0;
            fill_uniform(x, SKETCH_BUCKETS, &seed);
            fill_uniform(y, SKETCH_BUCKETS, &seed);
            for (int i = 0; i < rows * width; i++) {
                gap = hypot(gap, x[i] - y[i]);
                x_norm = hypot(x_norm, x[i]);
                y_norm = hypot(y_norm, y[i]);
            }
            struct sketch a = sketch_matrix(x, DTYPE_FLOAT64, rows, width),
                          b = sketch_matrix(y, DTYPE_FLOAT64, rows, width);
            ck_assert_double_eq_tol(sketch_distance(&a, &b, 1, SKETCH_PLACED), gap / fmax(x_norm, y_norm),
                                    1e-12);
        }
    }
}
END_TEST

static const int widths[] = {1, 2, 10, 128, 300};

START_TEST(partial_sums_shards_and_scales_compose)
{
    enum {
        ROWS = 24,
        MAX_COUNT = ROWS * 300
    };
    static double whole[MAX_COUNT], part[MAX_COUNT], rest[MAX_COUNT];
    int width = widths[_i], count = ROWS * width;
    uint64_t seed = 3;
    fill_uniform(whole, count, &seed);
    fill_uniform(part, count, &seed);
    for (int i = 0; i < count; i++)
        rest[i] = whole[i] - part[i];
    struct sketch a = sketch_matrix(whole, DTYPE_FLOAT64, ROWS, width);
    struct sketch sum = sketch_matrix(part, DTYPE_FLOAT64, ROWS, width),
                  other = sketch_matrix(rest, DTYPE_FLOAT64, ROWS, width);
    sketch_add(&sum, &other);
    ck_assert_double_lt(sketch_distance(&a, &sum, 1, SKETCH_PLACED), 1e-13);

    for (int i = 0; i < count; i++)
        part[i] = whole[i] / 3;
    struct sketch third = sketch_matrix(part, DTYPE_FLOAT64, ROWS, width), shards = {0};
    for (int row = ROWS - 1; row >= 0; row--) {
        struct sketch shard = sketch_matrix(&part[row * width], DTYPE_FLOAT64, 1, width);
        sketch_add(&shards, &shard);
    }
    ck_assert_double_eq_tol(sketch_best_scale(&a, &third, SKETCH_PLACED), 3, 1e-12);
    ck_assert_double_lt(sketch_distance(&a, &third, 3, SKETCH_PLACED), 1e-13);
    ck_assert_double_eq_tol(sketch_best_scale(&a, &shards, SKETCH_UNORDERED), 3, 1e-12);
    ck_assert_double_lt(sketch_distance(&a, &shards, 3, SKETCH_UNORDERED), 1e-13);
    ck_assert_double_eq_tol(sketch_distance(&a, &shards, 1, SKETCH_UNORDERED), 2.0 / 3, 1e-12);
}
END_TEST

START_TEST(zeros_and_overflow)
{
    struct sketch zero = sketch_matrix((double[]){0, 0}, DTYPE_FLOAT64, 1, 2);
    struct sketch some = sketch_matrix((double[]){3, 4}, DTYPE_FLOAT64, 1, 2);
    struct sketch huge = sketch_matrix((double[]){1e200, 4}, DTYPE_FLOAT64, 1, 2);
    for (enum sketch_match match = SKETCH_PLACED; match <= SKETCH_UNORDERED; match++) {
        ck_assert(sketch_distance(&zero, &zero, 1, match) == 0);
        ck_assert(sketch_distance(&zero, &some, 1, match) == 1 &&
                  sketch_distance(&some, &zero, 1, match) == 1);
        ck_assert(sketch_best_scale(&zero, &some, match) == 1 && sketch_best_scale(&some, &zero, match) == 1);
        ck_assert(isinf(sketch_distance(&huge, &some, 1, match)) &&
                  isinf(sketch_distance(&some, &huge, 1, match)));
    }
}
END_TEST

START_TEST(floating_point_environment_is_neither_used_nor_changed)
{
    double values[64] = {NAN, INFINITY, 1e-310};
    uint64_t seed = 4;
    fill_uniform(values + 3, 61, &seed);
    struct sketch expected = sketch_matrix(values, DTYPE_FLOAT64, 2, 32);
    feclearexcept(FE_ALL_EXCEPT);
    fesetround(FE_UPWARD);
    feenableexcept(FE_INVALID | FE_UNDERFLOW);
    int traps = fegetexcept();
    struct sketch actual = sketch_matrix(values, DTYPE_FLOAT64, 2, 32);
    bool unchanged = !fetestexcept(FE_ALL_EXCEPT) && fegetround() == FE_UPWARD && fegetexcept() == traps;
    fesetenv(FE_DFL_ENV);
    ck_assert(unchanged);
    check_same(&actual, &expected);
}
END_TEST

Suite *test_suite(void)
{
    Suite *suite = suite_create("sketch");
    TCase *cases = tcase_create("sketch");
    tcase_set_timeout(cases, 120);
    tcase_add_test(cases, only_values_matter_and_not_strides_type_or_cpu);
    tcase_add_test(cases, ordinary_floats_in_rows_of_any_length);
    tcase_add_test(cases, known_sketches);
    tcase_add_test(cases, small_tensors_have_exact_distances);
    tcase_add_loop_test(cases, partial_sums_shards_and_scales_compose, 0, sizeof widths / sizeof *widths);
    tcase_add_test(cases, zeros_and_overflow);
    tcase_add_test(cases, floating_point_environment_is_neither_used_nor_changed);
    suite_add_tcase(suite, cases);
    return suite;
}
