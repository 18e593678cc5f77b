/* Judges two results against a more exact one. A sum of n terms, in any order, is off by at most about n
 * roundings of the sum of their absolute values, and usually by a few times the root of n. */
#include "explain/measure.h"

#include <float.h>
#include <math.h>

enum {
    /* For the products, a factor, and the few ulp that a library's functions may be off by. */
    SPARE_ROUNDINGS = 4,
    DEVIATIONS = 4,
    TERMS_IF_UNKNOWN = 1024,
    /* Without the sizes of the terms there is no bound: only so large a lead shows a fault. */
    CLEAR_FACTOR = 1000
};

/* An error above this share is not called usual, however long the sum. */
static const double MOST_USUAL = 1.0 / 32;

struct bounds {
    double usual, most;
    long double floor; /* what flushing tiny numbers to zero may lose */
};

static struct bounds bounds_for(enum dtype dtype, uint64_t terms)
{
    double epsilon = dtype_epsilon(dtype), length = terms ? (double)terms : TERMS_IF_UNKNOWN;
    double most = (length + SPARE_ROUNDINGS) * epsilon,
           usual = (DEVIATIONS * sqrt(length) + SPARE_ROUNDINGS) * epsilon;
    double tiniest = epsilon <= DBL_EPSILON                              ? DBL_MIN
                     : epsilon <= FLT_EPSILON || dtype == DTYPE_BFLOAT16 ? FLT_MIN
                     : dtype_size(dtype) > 1                             ? 0x1p-24
                                                                         : 0x1p-9;
    return (struct bounds){fmin(fmin(usual, most), fmax(MOST_USUAL, 2 * SPARE_ROUNDINGS * epsilon)), most,
                           (long double)tiniest * (length + SPARE_ROUNDINGS)};
}

struct tally {
    struct bounds bounds;
    double worst;
    long double squares;
    bool overflowed;
};

static void tally_number(struct tally *tally, double value, long double exact, long double size)
{
    if (!isfinite(value)) {
        tally->overflowed = true;
        return;
    }
    long double error = fabsl(value - exact);
    tally->squares += error * error;
    if (error > tally->bounds.floor)
        tally->worst = fmax(tally->worst, size > 0 ? (double)(error / size) : INFINITY);
}

static uint64_t tally_elements(const struct measurement *measurement, const struct captured_pair *pair,
                               const struct reference *reference, struct tally tallies[SIDES])
{
    uint64_t parts = (uint64_t)dtype_parts(pair->dtypes[SIDE_A]), seen = 0, judged = 0;
    uint64_t every = reference->most_elements ? measurement->differing / reference->most_elements + 1 : 1;
    for (uint64_t element = 0; element < pair->count; element++) {
        if (!elements_differ(pair, element))
            continue;
        double gap = fabs(number_at(pair->dtypes[SIDE_A], pair->values[SIDE_A], element * parts) -
                          number_at(pair->dtypes[SIDE_B], pair->values[SIDE_B], element * parts));
        /* A sample takes in the elements that are furthest apart. */
        if (seen++ % every != 0 &&
            (gap < measurement->most_absolute || judged > 2 * reference->most_elements))
            continue;
        for (uint64_t i = element * parts; i < (element + 1) * parts; i++) {
            long double size = 0, exact = reference->at(reference->context, i, &size);
            judged += isfinite(exact) != 0;
            for (int side = 0; side < SIDES && isfinite(exact); side++)
                tally_number(&tallies[side], number_at(pair->dtypes[side], pair->values[side], i), exact,
                             fmaxl(size, fabsl(exact)));
        }
    }
    return judged;
}

/* As they may under a tolerance. The reference is then that of one run only. */
static bool inputs_differ(const struct captured_pair *pair)
{
    const struct traced_op *a = pair->captures[SIDE_A]->op, *b = pair->captures[SIDE_B]->op;
    for (uint32_t i = 0; i < a->operand_count && i < b->operand_count; i++) {
        const struct operand *left = &a->operands[i], *right = &b->operands[i];
        if (!operand_written(left) && dtype_is_float(left->form->dtype) &&
            left->form->dtype == right->form->dtype && left->form->shape == right->form->shape &&
            !digest_equal(left->digest, right->digest))
            return true;
    }
    return false;
}

void rounding_judge(struct measurement *measurement, const struct captured_pair *pair,
                    const struct reference *reference)
{
    struct tally tallies[SIDES] = {0};
    if (pair->joining == JOIN_NONE && pair->peers[SIDE_A].count == 0 && inputs_differ(pair))
        return;
    for (int side = 0; side < SIDES; side++)
        tallies[side].bounds = bounds_for(pair->operands[side]->traced->form->dtype, reference->terms);
    if (!measurement->real || tally_elements(measurement, pair, reference, tallies) == 0)
        return;
    bool usual[SIDES];
    measurement->allowed = 0;
    for (int side = 0; side < SIDES; side++) {
        const struct tally *tally = &tallies[side];
        usual[side] = tally->worst <= tally->bounds.usual && !tally->overflowed;
        measurement->errors[side] = tally->overflowed ? INFINITY : tally->worst;
        measurement->allowed = fmax(measurement->allowed, tally->bounds.usual);
    }
    for (int side = 0; side < SIDES; side++) {
        const struct tally *tally = &tallies[side];
        measurement->beyond[side] = reference->has_sizes
                                        ? tally->worst > tally->bounds.most
                                        : usual[!side] && tally->worst > CLEAR_FACTOR * tally->bounds.usual;
    }
    measurement->rounding = measurement->beyond[SIDE_A] || measurement->beyond[SIDE_B] ? ROUNDING_BEYOND
                            : usual[SIDE_A] && usual[SIDE_B]                           ? ROUNDING_WITHIN
                                                                                       : ROUNDING_DOUBTFUL;
    long double a = tallies[SIDE_A].overflowed ? INFINITY : tallies[SIDE_A].squares;
    long double b = tallies[SIDE_B].overflowed ? INFINITY : tallies[SIDE_B].squares;
    measurement->nearer = a < 0.9L * b ? SIDE_A : b < 0.9L * a ? SIDE_B : -1;
    measurement->terms = reference->terms;
    measurement->reference = reference->name;
}

struct arrays {
    const double *values, *sizes;
    uint64_t parts;
    double common_size;
};

static long double array_at(const void *context, uint64_t index, long double *size)
{
    const struct arrays *arrays = context;
    *size = arrays->common_size + (arrays->sizes ? fabs(arrays->sizes[index / arrays->parts]) : 0);
    return arrays->values[index];
}

/* Fast convolutions spread their error over neighbouring elements, so each is allowed the mean size too. */
static double common_size(const struct arrays *arrays, uint64_t count)
{
    double size = 0;
    for (uint64_t i = 0; arrays->sizes && i < count; i++)
        size += isfinite(arrays->sizes[i]) ? fabs(arrays->sizes[i]) / (double)count : 0;
    for (uint64_t i = 0; !arrays->sizes && i < count * arrays->parts; i++)
        size = isfinite(arrays->values[i]) ? fmax(size, fabs(arrays->values[i])) : size;
    return size;
}

bool rounding_judge_files(struct measurement *measurement, const struct captured_pair *pair,
                          const char *values_path, const char *sizes_path, uint64_t terms,
                          struct error *error)
{
    uint64_t parts = (uint64_t)dtype_parts(pair->dtypes[SIDE_A]), count = pair->count + measurement->left_out;
    double *values = npy_read(values_path, parts == 2 ? DTYPE_COMPLEX128 : DTYPE_FLOAT64, count, error);
    double *sizes = values && sizes_path ? npy_read(sizes_path, DTYPE_FLOAT64, count, error) : NULL;
    bool read = values && (sizes || !sizes_path);
    if (read) {
        struct arrays arrays = {values, sizes, parts};
        arrays.common_size = common_size(&arrays, count);
        rounding_judge(measurement, pair,
                       &(struct reference){"float64", terms, sizes != NULL, 0, array_at, &arrays});
        /* A float64 result is one more way to round, and no judge of two others. */
        if (dtype_epsilon(pair->dtypes[SIDE_A]) <= DBL_EPSILON &&
            dtype_epsilon(pair->dtypes[SIDE_B]) <= DBL_EPSILON && measurement->rounding == ROUNDING_WITHIN)
            measurement->nearer = -1;
    }
    free(values);
    free(sizes);
    return read;
}
