/* Works out the results of common BLAS routines, and of MPI's sums, in long double. */
#include "explain/measure.h"
#include "trace/mpi_names.h"
#include "util/hash.h"
#include "util/text.h"

#include <complex.h>
#include <math.h>

enum {
    MOST_PRODUCTS = 1 << 26
};

typedef long double complex number;

/* A vector is a matrix of one column. */
struct matrix {
    const void *values;
    enum dtype dtype;
    uint64_t rows, columns, row_step, column_step;
    bool conjugated;
};

/* Each routine is alpha * left * right + beta * old. Without `right`, its elements are 1. */
struct product {
    const struct capture *capture;
    struct arena *arena;
    struct matrix left, right, old, result;
    number alpha, beta;
    bool absolute; /* the terms are |re| + |im| */
    bool root;
    bool failed;
};

static number element(const struct matrix *matrix, uint64_t row, uint64_t column)
{
    uint64_t index = row * matrix->row_step + column * matrix->column_step;
    if (dtype_parts(matrix->dtype) == 1)
        return number_at(matrix->dtype, matrix->values, index);
    long double imaginary = number_at(matrix->dtype, matrix->values, 2 * index + 1);
    return __builtin_complex((long double)number_at(matrix->dtype, matrix->values, 2 * index),
                             matrix->conjugated ? -imaginary : imaginary);
}

static long double magnitude(number value)
{
    return fabsl(creall(value)) + fabsl(cimagl(value));
}

static struct matrix transposed(struct matrix matrix, bool conjugate)
{
    return (struct matrix){matrix.values,
                           matrix.dtype,
                           matrix.columns,
                           matrix.rows,
                           matrix.column_step,
                           matrix.row_step,
                           matrix.conjugated != conjugate};
}

static const void *load(struct arena *arena, const struct captured_operand *operand)
{
    struct error error;
    void *values = operand && !operand->absent ? capture_values(operand, &error) : NULL;
    const void *copy = values ? arena_copy(arena, values, operand_bytes(operand->traced)) : NULL;
    free(values);
    return copy;
}

/* A matrix is saved in the order of memory. */
static struct matrix layout_of(const struct capture *capture, const struct form *form)
{
    const char *layout = capture_note(capture, "layout");
    if (form->ndim != 2)
        return (struct matrix){NULL, form->dtype, form->count, 1, 1, 0};
    uint64_t lines = (uint64_t)form->shape[0], length = (uint64_t)form->shape[1];
    struct matrix matrix = {NULL, form->dtype, lines, length, length, 1};
    return layout && strcmp(layout, "row-major") == 0 ? matrix : transposed(matrix, false);
}

static struct matrix input(struct product *product, const char *name)
{
    const struct captured_operand *operand = capture_operand(product->capture, name, false);
    struct matrix matrix = operand ? layout_of(product->capture, operand->traced->form) : (struct matrix){0};
    matrix.values = load(product->arena, operand);
    product->failed |= !matrix.values;
    return matrix;
}

static number factor(const struct product *product, const char *name, number otherwise)
{
    const struct captured_operand *operand = capture_operand(product->capture, name, false);
    return operand && operand->value && operand->traced->form->count == 1
               ? element(&(struct matrix){operand->value, operand->traced->form->dtype}, 0, 0)
               : otherwise;
}

static struct matrix turned(struct product *product, const char *name, const char *flag)
{
    const struct captured_operand *operand = capture_operand(product->capture, flag, false);
    const char *letter = operand && operand->value ? operand->value : "N";
    struct matrix matrix = input(product, name);
    return *letter == 'N' ? matrix : transposed(matrix, *letter == 'C');
}

static void multiply(struct product *product, struct matrix left, struct matrix right, const char *old,
                     number beta)
{
    product->left = left;
    product->right = right;
    product->beta = old ? factor(product, "beta", beta) : 0;
    if (product->beta != 0)
        product->old = input(product, old);
}

static void dot(struct product *product)
{
    multiply(product, transposed(input(product, "x"), false), input(product, "y"), NULL, 0);
}

static void dotc(struct product *product)
{
    dot(product);
    product->left.conjugated = true;
}

static void nrm2(struct product *product)
{
    struct matrix x = input(product, "x");
    multiply(product, transposed(x, true), x, NULL, 0);
    product->root = true;
}

static void asum(struct product *product)
{
    multiply(product, transposed(input(product, "x"), false), (struct matrix){0}, NULL, 0);
    product->absolute = true;
}

static void axpy(struct product *product)
{
    multiply(product, input(product, "x"), (struct matrix){0}, "y", 1);
}

static void scal(struct product *product)
{
    multiply(product, input(product, "x"), (struct matrix){0}, NULL, 0);
    product->alpha = factor(product, "factor", 1);
}

static void gemv(struct product *product)
{
    multiply(product, turned(product, "a", "trans"), input(product, "x"), "y", 0);
}

static void ger(struct product *product)
{
    multiply(product, input(product, "x"), transposed(input(product, "y"), false), "a", 1);
}

static void gerc(struct product *product)
{
    ger(product);
    product->right.conjugated = true;
}

static void gemm(struct product *product)
{
    multiply(product, turned(product, "a", "transa"), turned(product, "b", "transb"), "c", 0);
}

static void syrk(struct product *product)
{
    struct matrix a = turned(product, "a", "trans");
    multiply(product, a, transposed(a, false), "c", 0);
}

/* Without the letters for the type. */
static const struct {
    const char *name;
    void (*describe)(struct product *product);
} routines[] = {
    {"dot", dot},   {"dotu", dot},  {"dotu_sub", dot}, {"dotc", dotc}, {"dotc_sub", dotc}, {"nrm2", nrm2},
    {"asum", asum}, {"axpy", axpy}, {"axpby", axpy},   {"scal", scal}, {"gemv", gemv},     {"ger", ger},
    {"geru", ger},  {"gerc", gerc}, {"gemm", gemm},    {"syrk", syrk},
};

static long double product_at(const void *context, uint64_t index, long double *size)
{
    const struct product *product = context;
    const struct matrix *result = &product->result;
    uint64_t parts = (uint64_t)dtype_parts(result->dtype), place = index / parts;
    bool by_rows = result->column_step == 1 && result->row_step == result->columns;
    uint64_t row = by_rows ? place / result->columns : place % result->rows;
    uint64_t column = by_rows ? place % result->columns : place / result->rows;
    number sum = 0;
    *size = 0;
    for (uint64_t i = 0; i < product->left.columns; i++) {
        number left = element(&product->left, row, i);
        number right = product->right.values ? element(&product->right, i, column) : 1;
        sum += product->absolute ? magnitude(left) : left * right;
        *size += magnitude(left) * magnitude(right);
    }
    number old = product->old.values ? product->beta * element(&product->old, row, column) : 0;
    sum = product->alpha * sum + old;
    *size = magnitude(product->alpha) * *size + magnitude(old);
    if (product->root)
        return *size = sqrtl(creall(sum));
    return index % parts ? cimagl(sum) : creall(sum);
}

static bool shapes_fit(const struct product *product)
{
    const struct matrix *left = &product->left, *right = &product->right, *old = &product->old,
                        *result = &product->result;
    return left->rows == result->rows &&
           (right->values ? right->rows == left->columns && right->columns == result->columns
                          : result->columns == 1) &&
           (!old->values || (old->rows == result->rows && old->columns == result->columns));
}

static void judge_blas(struct arena *arena, struct measurement *measurement, const struct captured_pair *pair)
{
    const struct capture *capture = pair->captures[SIDE_A];
    const char *name = capture->op->info->name, *layout = capture_note(capture, "layout");
    const char *other = capture_note(pair->captures[SIDE_B], "layout");
    if (!layout || !other || strcmp(layout, other) != 0)
        return;
    name += starts_with(name, "cblas_") ? strlen("cblas_") : 0;
    for (size_t i = 0; i < COUNT_OF(routines); i++) {
        size_t letters = strlen(name) - strlen(routines[i].name);
        if (letters < 1 || letters > 2 || strspn(name, "sdcz") < letters ||
            strcmp(name + letters, routines[i].name) != 0)
            continue;
        struct product product = {capture, arena,
                                  .result = layout_of(capture, pair->operands[SIDE_A]->traced->form)};
        product.alpha = factor(&product, "alpha", 1);
        routines[i].describe(&product);
        uint64_t terms = product.left.columns + (product.old.values != NULL);
        if (!product.failed && shapes_fit(&product))
            rounding_judge(measurement, pair,
                           &(struct reference){"long double", terms, true, MOST_PRODUCTS / (terms + 1) + 1,
                                               product_at, &product});
        return;
    }
}

struct addends {
    const void **values;
    uint32_t count;
    enum dtype dtype;
};

static long double sum_at(const void *context, uint64_t index, long double *size)
{
    const struct addends *addends = context;
    long double sum = 0;
    *size = 0;
    for (uint32_t i = 0; i < addends->count; i++) {
        double term = number_at(addends->dtype, addends->values[i], index);
        sum += term;
        *size += fabs(term);
    }
    return sum;
}

/* The same for the same parts on any ranks; 0 if one is missing. */
static uint64_t hash_parts(struct capture_list peers)
{
    uint64_t hash = 0;
    for (uint32_t i = 0; i < peers.count; i++) {
        const struct captured_operand *part = capture_operand(peers.items[i], MPI_INPUT, false);
        if (!part)
            return 0;
        hash += hash_mix(hash_mix(1, part->traced->digest.low), part->traced->digest.high);
    }
    return hash;
}

/* With other parts, the program's own code has had a hand in the difference. */
static void judge_sum(struct arena *arena, struct measurement *measurement, const struct captured_pair *pair)
{
    const struct capture *capture = pair->captures[SIDE_A];
    const struct captured_operand *reduction = capture_operand(capture, MPI_REDUCTION_ARGUMENT, false);
    const char *name = capture->op->info->name;
    struct capture_list peers = pair->peers[SIDE_A];
    if (!reduction || !reduction->value || strcmp(reduction->value, "sum") != 0 ||
        !starts_with(name, "MPI_") || !strcasestr(name, "reduce") || strcasestr(name, "scatter") ||
        peers.count < 2 || !hash_parts(peers) || hash_parts(peers) != hash_parts(pair->peers[SIDE_B]))
        return;
    struct addends addends = {arena_allocate(arena, peers.count, sizeof(void *)), peers.count,
                              pair->dtypes[SIDE_A]};
    for (uint32_t i = 0; i < peers.count; i++) {
        const struct captured_operand *part = capture_operand(peers.items[i], MPI_INPUT, false);
        if (part->traced->form->dtype != addends.dtype || part->kept < pair->count ||
            !(addends.values[i] = load(arena, part)))
            return;
    }
    rounding_judge(measurement, pair,
                   &(struct reference){"long double", peers.count, true, 0, sum_at, &addends});
}

void rounding_judge_library(struct arena *arena, struct measurement *measurement,
                            const struct captured_pair *pair)
{
    if (pair->joining != JOIN_NONE)
        return;
    judge_blas(arena, measurement, pair);
    judge_sum(arena, measurement, pair);
}
