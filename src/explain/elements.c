/* Counts the elements in which two tensors differ, and says where and by how much. */
#include "explain/measure.h"
#include "util/hash.h"
#include "util/words.h"

#include <inttypes.h>
#include <math.h>

enum {
    MOST_HEAT_ROWS = 64,
    MOST_HEAT_COLUMNS = 128,
    MOST_LISTED = 3
};

int dtype_parts(enum dtype dtype)
{
    return dtype == DTYPE_COMPLEX32 || dtype == DTYPE_COMPLEX64 || dtype == DTYPE_COMPLEX128 ? 2 : 1;
}

static size_t number_size(enum dtype dtype)
{
    return dtype_size(dtype) / (size_t)dtype_parts(dtype);
}

double number_at(enum dtype dtype, const void *values, uint64_t index)
{
    return dtype_value(dtype, (const char *)values + index * number_size(dtype));
}

bool elements_differ(const struct captured_pair *pair, uint64_t index)
{
    enum dtype dtype = pair->dtypes[SIDE_A];
    size_t size = dtype_size(dtype);
    if (dtype == pair->dtypes[SIDE_B])
        return memcmp((const char *)pair->values[SIDE_A] + index * size,
                      (const char *)pair->values[SIDE_B] + index * size, size) != 0;
    for (uint64_t parts = (uint64_t)dtype_parts(dtype), i = index * parts; i < (index + 1) * parts; i++) {
        double a = number_at(dtype, pair->values[SIDE_A], i),
               b = number_at(pair->dtypes[SIDE_B], pair->values[SIDE_B], i);
        if (a != b && !(isnan(a) && isnan(b)))
            return true;
    }
    return false;
}

/* Without a sign, the bits of floats count up with their values. */
static uint64_t steps_between(const struct captured_pair *pair, uint64_t index)
{
    size_t size = number_size(pair->dtypes[SIDE_A]);
    uint64_t a = 0, b = 0;
    uint64_t sign = pair->dtypes[SIDE_A] == DTYPE_FLOAT8_E8M0FNU ? 0 : UINT64_C(1) << (8 * size - 1);
    memcpy(&a, (const char *)pair->values[SIDE_A] + index * size, size);
    memcpy(&b, (const char *)pair->values[SIDE_B] + index * size, size);
    return (a ^ b) & sign ? (a & ~sign) + (b & ~sign) : a > b ? a - b : b - a;
}

/* Of the coarser type, rounded up. */
static uint64_t ulp_between(const struct captured_pair *pair, uint64_t index, double a, double b)
{
    if (pair->dtypes[SIDE_A] == pair->dtypes[SIDE_B])
        return steps_between(pair, index);
    double epsilon = fmax(dtype_epsilon(pair->dtypes[SIDE_A]), dtype_epsilon(pair->dtypes[SIDE_B]));
    return a == b ? 0
                  : (uint64_t)fmin(ceil(fabs(a - b) / ldexp(epsilon, ilogb(fmax(fabs(a), fabs(b))))), 0x1p62);
}

static double gap_between(const struct captured_pair *pair, uint64_t index, double a, double b)
{
    enum dtype dtype = pair->dtypes[SIDE_A];
    if (dtype != pair->dtypes[SIDE_B] || (dtype != DTYPE_INT64 && dtype != DTYPE_UINT64) ||
        (a < 0) != (b < 0))
        return fabs(a - b);
    uint64_t left, right;
    memcpy(&left, (const char *)pair->values[SIDE_A] + index * sizeof left, sizeof left);
    memcpy(&right, (const char *)pair->values[SIDE_B] + index * sizeof right, sizeof right);
    return (double)(left > right ? left - right : right - left);
}

static void size_element(const struct captured_pair *pair, uint64_t index, bool differs,
                         struct measurement *result)
{
    bool not_finite[SIDES] = {0};
    for (uint64_t parts = (uint64_t)dtype_parts(pair->dtypes[SIDE_A]), i = index * parts;
         i < (index + 1) * parts; i++) {
        double a = number_at(pair->dtypes[SIDE_A], pair->values[SIDE_A], i);
        double b = differs ? number_at(pair->dtypes[SIDE_B], pair->values[SIDE_B], i) : a;
        not_finite[SIDE_A] |= !isfinite(a);
        not_finite[SIDE_B] |= !isfinite(b);
        if (!isfinite(a) || !isfinite(b))
            continue;
        result->largest = fmax(result->largest, fmax(fabs(a), fabs(b)));
        if (!differs)
            continue;
        result->most_absolute = fmax(result->most_absolute, gap_between(pair, i, a, b));
        uint64_t ulp = result->real ? ulp_between(pair, i, a, b) : 0;
        result->most_ulp = ulp > result->most_ulp ? ulp : result->most_ulp;
    }
    for (int side = 0; side < SIDES; side++)
        result->not_finite[side] += differs && not_finite[side];
}

/* Whether both have the same blocks of so many elements, in any order. */
static bool same_blocks(const struct captured_pair *pair, uint64_t length)
{
    size_t size = length * dtype_size(pair->dtypes[SIDE_A]);
    uint64_t sums[SIDES] = {0};
    for (int side = 0; side < SIDES; side++)
        for (uint64_t i = 0; i < pair->count / length; i++)
            sums[side] += hash_bytes(0, (const char *)pair->values[side] + i * size, size);
    return sums[SIDE_A] == sums[SIDE_B];
}

static const char *list_elements(struct arena *arena, const struct captured_pair *pair, const bool *differs)
{
    const char *list = NULL;
    for (uint64_t i = 0; i < pair->count; i++) {
        const char *place = NULL;
        uint64_t rest = i;
        for (int axis = pair->ndim - 1; differs[i] && axis >= 0; rest /= (uint64_t)pair->shape[axis--])
            place = arena_format(arena, "%" PRIu64 "%s%s", rest % (uint64_t)pair->shape[axis],
                                 place ? "," : "", place ? place : "");
        if (place)
            list = words_join(arena, list, ", ", arena_format(arena, "[%s]", place));
    }
    return list ? arena_format(arena, "at %s", list) : NULL;
}

/* NULL if the differences are not confined to a part of the axis. */
static const char *describe_axis(struct arena *arena, const struct captured_pair *pair, const bool *differs,
                                 uint64_t differing, int axis)
{
    uint64_t extent = (uint64_t)pair->shape[axis], stride = 1, first = 0, last = 0, distinct = 0;
    for (int inner = axis + 1; inner < pair->ndim; inner++)
        stride *= (uint64_t)pair->shape[inner];
    bool *used = allocate(extent, sizeof *used);
    for (uint64_t i = 0; i < pair->count; i++)
        if (differs[i])
            used[i / stride % extent] = true;
    const char *list = NULL;
    for (uint64_t i = 0; i < extent; i++) {
        if (!used[i])
            continue;
        first = distinct++ ? first : i;
        last = i;
        if (distinct <= MOST_LISTED)
            list = words_join(arena, list, ", ", arena_format(arena, "%" PRIu64, i));
    }
    free(used);
    bool named = axis == 0 || pair->ndim == 2;
    const char *noun = pair->ndim == 1 ? "element" : axis == 0 ? "row" : named ? "column" : "position";
    const char *suffix = named ? "" : arena_format(arena, " of axis %d", axis);
    if (distinct == extent)
        return NULL;
    if (distinct <= MOST_LISTED)
        return arena_format(arena, "%s%s %s%s", noun, distinct > 1 ? "s" : "", list, suffix);
    /* Elements that are strewn at random leave some room at each end too. */
    if (last - first + 1 == distinct || (last - first + 1) * 4 <= extent * 3)
        return arena_format(arena, "%ss %" PRIu64 " to %" PRIu64 "%s", noun, first, last, suffix);
    return distinct * 2 <= extent && differing >= 2 * distinct
               ? arena_format(arena, "%s of the %s%s", words_number(arena, distinct),
                              words_count(arena, extent, noun), suffix)
               : NULL;
}

static const char *describe_where(struct arena *arena, const struct captured_pair *pair, const bool *differs,
                                  uint64_t differing)
{
    if (differing == 0 || differing == pair->count)
        return NULL;
    if (differing <= MOST_LISTED)
        return list_elements(arena, pair, differs);
    const char *text = NULL;
    for (int axis = 0; axis < pair->ndim; axis++) {
        const char *part = (uint64_t)pair->shape[axis] <= pair->count
                               ? describe_axis(arena, pair, differs, differing, axis)
                               : NULL;
        text = part ? words_join(arena, text, " and ", part) : text;
    }
    return text ? arena_format(arena, "in %s", text) : NULL;
}

/* The matrix has a row for each index of the first axis that has several, unless that is the last. */
static void draw_heat(struct arena *arena, const struct captured_pair *pair, const bool *differs,
                      struct measurement *result)
{
    uint64_t width = pair->count + result->left_out;
    for (int axis = 0; axis < pair->ndim - 1 && width == pair->count + result->left_out; axis++)
        width /= (uint64_t)pair->shape[axis];
    width = width > 1 && width < pair->count ? width : pair->count;
    uint64_t height = (pair->count + width - 1) / width;
    uint32_t rows = result->heat.rows = height < MOST_HEAT_ROWS ? (uint32_t)height : MOST_HEAT_ROWS;
    uint32_t columns = result->heat.columns = width < MOST_HEAT_COLUMNS ? (uint32_t)width : MOST_HEAT_COLUMNS;
    struct {
        uint64_t differing, all;
    } *counts = allocate((size_t)rows * columns, sizeof *counts);
    for (uint64_t i = 0; i < pair->count; i++) {
        uint64_t cell = i / width * rows / height * columns + i % width * columns / width;
        counts[cell].differing += differs[i];
        counts[cell].all++;
    }
    float *cells = arena_allocate(arena, (size_t)rows * columns, sizeof *cells);
    for (uint32_t i = 0; i < rows * columns; i++)
        cells[i] = counts[i].all ? (float)counts[i].differing / (float)counts[i].all : 0;
    result->heat.cells = cells;
    free(counts);
}

void compare_elements(struct arena *arena, const struct captured_pair *pair, struct measurement *result)
{
    uint64_t total = 1;
    for (int axis = 0; axis < pair->ndim; axis++)
        total *= (uint64_t)pair->shape[axis];
    result->count = pair->count;
    result->left_out = total - pair->count;
    result->real = dtype_is_float(pair->dtypes[SIDE_A]) && dtype_is_float(pair->dtypes[SIDE_B]);
    if (pair->count == 0)
        return;
    bool *differs = allocate(pair->count, sizeof *differs);
    for (uint64_t i = 0; i < pair->count; i++) {
        differs[i] = elements_differ(pair, i);
        result->differing += differs[i];
        size_element(pair, i, differs[i], result);
    }
    result->where = describe_where(arena, pair, differs, result->differing);
    draw_heat(arena, pair, differs, result);
    free(differs);
    result->permuted = result->differing > 0 && result->left_out == 0 &&
                       pair->dtypes[SIDE_A] == pair->dtypes[SIDE_B] && same_blocks(pair, 1);
    result->rows_permuted =
        result->permuted && pair->ndim > 1 && same_blocks(pair, total / (uint64_t)pair->shape[0]);
}
