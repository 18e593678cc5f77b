/* Makes two tensors of one shape from the pieces that each run has: blocks of rows, or parts of a sum. */
#include "explain/measure.h"
#include "util/hash.h"
#include "util/words.h"

#include <math.h>

struct joiner {
    struct arena *arena;
    const struct subject *subject;
    struct captured_pair *pair;
    struct error *error;
    LIST(void *) loaded;
};

/* One run's rows, piece after piece. */
struct rows {
    const char **starts;
    uint64_t *keys; /* a hash of the inputs' rows that each was made from */
    uint64_t count;
};

static const struct captured_operand *operand_of(const struct captured_pair *pair, enum side side,
                                                 uint32_t piece)
{
    return pair->pieces[side].items[piece]->operands +
           (pair->operands[side] - pair->captures[side]->operands);
}

static const char *load(struct joiner *joiner, const struct captured_operand *operand, bool whole)
{
    if (whole && operand->absent) {
        error_set(joiner->error, "a piece of the tensor was not saved whole: %s", operand->absent);
        return NULL;
    }
    void *values = capture_values(operand, joiner->error);
    if (values)
        LIST_ADD(joiner->loaded, values);
    return values;
}

static bool take_whole(struct joiner *joiner, const char **how)
{
    struct captured_pair *pair = joiner->pair;
    const struct captured_operand *a = pair->operands[SIDE_A], *b = pair->operands[SIDE_B];
    pair->count = a->kept < b->kept ? a->kept : b->kept;
    for (int side = 0; side < SIDES; side++) {
        const char *values = load(joiner, pair->operands[side], false);
        if (!values)
            return false;
        pair->values[side] = arena_copy(joiner->arena, values, pair->count * dtype_size(pair->dtypes[side]));
    }
    if (pair->count < a->traced->form->count)
        *how = arena_format(joiner->arena, "only its first %s fit in --capture-size",
                            words_count(joiner->arena, pair->count, "element"));
    return true;
}

/* Each partial sum is rounded to float32 or float64, as it is in an all-reduce. */
static double *add_pieces(struct joiner *joiner, enum side side, uint64_t numbers)
{
    const struct captured_pair *pair = joiner->pair;
    double *sums = NULL;
    for (uint32_t piece = 0; piece < pair->pieces[side].count; piece++) {
        const char *values = load(joiner, operand_of(pair, side, piece), true);
        if (!values)
            return NULL;
        if (!sums)
            LIST_ADD(joiner->loaded, sums = allocate(numbers + 1, sizeof *sums));
        for (uint64_t i = 0; i < numbers; i++) {
            sums[i] = (piece ? sums[i] : -0.0) + number_at(pair->dtypes[side], values, i);
            sums[i] =
                dtype_epsilon(pair->dtypes[side]) == dtype_epsilon(DTYPE_FLOAT32) ? (float)sums[i] : sums[i];
        }
    }
    return sums;
}

/* A piece may hold its share of a sum, or a mean over its own rows. */
static bool is_mean(double *const sums[SIDES], enum side base, double ratio, uint64_t numbers)
{
    double plain = 0, divided = 0;
    for (uint64_t i = 0; i < numbers; i++) {
        double wanted = sums[base][i], found = sums[!base][i];
        plain += isfinite(wanted - found) ? fabs(wanted - found) : 0;
        divided += isfinite(wanted - found) ? fabs(wanted - found / ratio) : 0;
    }
    return divided < plain;
}

static bool take_sums(struct joiner *joiner, const char **how)
{
    struct captured_pair *pair = joiner->pair;
    enum side base = pair->base;
    int parts = dtype_parts(pair->dtypes[base]);
    uint64_t numbers = pair->count * (uint64_t)parts;
    double *sums[SIDES], ratio = (double)pair->pieces[!base].count / pair->pieces[base].count;
    for (int side = 0; side < SIDES; side++)
        if (!(sums[side] = add_pieces(joiner, side, numbers)))
            return false;
    pair->divisor = is_mean(sums, base, ratio, numbers) ? ratio : 1;
    for (int side = 0; side < SIDES; side++) {
        bool single = dtype_epsilon(pair->dtypes[side]) > dtype_epsilon(DTYPE_FLOAT64);
        void *values = arena_allocate(joiner->arena, numbers + 1, single ? sizeof(float) : sizeof(double));
        for (uint64_t i = 0; i < numbers; i++) {
            double value = sums[side][i] / (side == (int)base ? 1 : pair->divisor);
            if (single)
                ((float *)values)[i] = (float)value;
            else
                ((double *)values)[i] = value;
        }
        pair->values[side] = values;
        pair->dtypes[side] = parts == 2 ? (single ? DTYPE_COMPLEX64 : DTYPE_COMPLEX128)
                                        : (single ? DTYPE_FLOAT32 : DTYPE_FLOAT64);
        if (pair->pieces[side].count > 1)
            *how = words_join(
                joiner->arena, *how, " and ",
                arena_format(joiner->arena, "%s's %u parts %s", side_name(side), pair->pieces[side].count,
                             side != (int)base && pair->divisor != 1 ? "averaged" : "added up"));
    }
    *how = *how ? arena_format(joiner->arena, "with %s", *how) : NULL;
    return true;
}

static uint64_t rows_of(const struct captured_operand *operand)
{
    return operand->traced->form->ndim > 0 ? (uint64_t)operand->traced->form->shape[0] : 0;
}

static size_t row_size(const struct captured_operand *operand)
{
    return rows_of(operand) ? operand_bytes(operand->traced) / rows_of(operand) : 0;
}

/* Whether that operand of the op is an input with a row for each row of the measured one, in every piece. */
static bool follows_rows(const struct captured_pair *pair, uint32_t index)
{
    for (int side = 0; side < SIDES; side++) {
        for (uint32_t piece = 0; piece < pair->pieces[side].count; piece++) {
            const struct capture *capture = pair->pieces[side].items[piece];
            const struct captured_operand *input =
                index < capture->op->operand_count ? &capture->operands[index] : NULL;
            if (!input || !input->file || input->absent || operand_written(input->traced) ||
                rows_of(input) != rows_of(operand_of(pair, side, piece)))
                return false;
        }
    }
    return true;
}

static bool list_rows(struct joiner *joiner, enum side side, struct rows *rows)
{
    const struct captured_pair *pair = joiner->pair;
    for (uint32_t piece = 0; piece < pair->pieces[side].count; piece++) {
        const struct capture *capture = pair->pieces[side].items[piece];
        const struct captured_operand *operand = operand_of(pair, side, piece);
        const char *values = load(joiner, operand, true);
        uint64_t count = row_size(operand) ? rows_of(operand) : 0;
        if (!values)
            return false;
        rows->starts = reallocate(rows->starts, rows->count + count + 1, sizeof *rows->starts);
        rows->keys = reallocate(rows->keys, rows->count + count + 1, sizeof *rows->keys);
        for (uint64_t row = 0; row < count; row++) {
            rows->starts[rows->count + row] = values + row * row_size(operand);
            rows->keys[rows->count + row] = 1;
        }
        for (uint32_t i = 0; i < capture->op->operand_count; i++) {
            const char *input = follows_rows(pair, i) ? load(joiner, &capture->operands[i], true) : NULL;
            size_t size = input ? row_size(&capture->operands[i]) : 0;
            for (uint64_t row = 0, *keys = rows->keys + rows->count; input && row < count; row++)
                keys[row] = hash_bytes(keys[row], input + row * size, size);
        }
        rows->count += count;
    }
    return true;
}

/* The nth row of a key in one run goes with the nth in the other. Returns how many have a partner. */
static uint64_t match_rows(const struct rows *base, const struct rows *other, const char **partners)
{
    struct map seen[SIDES] = {0}, starts = {0};
    uint64_t matched = 0;
    for (uint64_t i = 0; i < other->count; i++)
        *map_slot(&starts, hash_mix(other->keys[i], map_increment(&seen[0], other->keys[i]))) =
            (void *)other->starts[i];
    for (uint64_t i = 0; i < base->count; i++) {
        partners[i] = map_get(&starts, hash_mix(base->keys[i], map_increment(&seen[1], base->keys[i])));
        matched += partners[i] != NULL;
    }
    map_free(&seen[0]);
    map_free(&seen[1]);
    map_free(&starts);
    return matched;
}

static void copy_rows(struct joiner *joiner, const struct rows *base, const char **partners, uint64_t matched)
{
    struct captured_pair *pair = joiner->pair;
    int64_t *shape = arena_copy(joiner->arena, pair->shape, (size_t)pair->ndim * sizeof *shape);
    uint64_t length = 1;
    for (int axis = 1; axis < pair->ndim; axis++)
        length *= (uint64_t)shape[axis];
    shape[0] = (int64_t)matched;
    pair->shape = shape;
    pair->count = matched * length;
    for (int side = 0; side < SIDES; side++) {
        size_t size = length * dtype_size(pair->dtypes[side]);
        char *end = arena_allocate(joiner->arena, matched + 1, size);
        pair->values[side] = end;
        for (uint64_t i = 0; i < base->count; i++)
            if (partners[i])
                end = mempcpy(end, side == (int)pair->base ? base->starts[i] : partners[i], size);
    }
}

static bool pair_rows(struct joiner *joiner, const struct rows rows[SIDES], const char **how)
{
    struct captured_pair *pair = joiner->pair;
    bool as_many = rows[SIDE_A].count == rows[SIDE_B].count, keyed = false;
    if (!as_many)
        pair->base = rows[SIDE_B].count < rows[SIDE_A].count;
    const struct rows *base = &rows[pair->base], *other = &rows[!pair->base];
    for (uint32_t i = 0; i < pair->captures[SIDE_A]->op->operand_count; i++)
        keyed |= follows_rows(pair, i);
    const char **partners = arena_allocate(joiner->arena, base->count + 1, sizeof *partners);
    uint64_t matched =
        keyed && operand_written(pair->operands[SIDE_A]->traced) ? match_rows(base, other, partners) : 0;
    if (as_many && matched < base->count) {
        matched = base->count;
        for (uint64_t i = 0; i < matched; i++)
            partners[i] = other->starts[i];
        *how = "with the pieces' rows joined in order";
    } else if (as_many) {
        *how = "with rows paired by their inputs";
    } else {
        *how = arena_format(joiner->arena, "of the %s for which both runs have the same inputs",
                            words_count(joiner->arena, matched, "row"));
    }
    if (matched == 0)
        return FAIL(joiner->error, "A has %s and B has %s, and none can be told to be the same sample",
                    words_count(joiner->arena, rows[SIDE_A].count, "row"),
                    words_number(joiner->arena, rows[SIDE_B].count));
    copy_rows(joiner, base, partners, matched);
    return true;
}

static bool take_rows(struct joiner *joiner, const char **how)
{
    struct rows rows[SIDES] = {0};
    bool joined = list_rows(joiner, SIDE_A, &rows[SIDE_A]) && list_rows(joiner, SIDE_B, &rows[SIDE_B]) &&
                  pair_rows(joiner, rows, how);
    for (int side = 0; side < SIDES; side++) {
        free(rows[side].starts);
        free(rows[side].keys);
    }
    return joined;
}

bool join_pieces(struct arena *arena, const struct subject *subject, struct captured_pair *pair,
                 const char **how, struct error *error)
{
    struct joiner joiner = {arena, subject, pair, error};
    const struct form *form = pair->operands[SIDE_A]->traced->form;
    pair->base = pair->pieces[SIDE_B].count < pair->pieces[SIDE_A].count;
    pair->divisor = 1;
    pair->ndim = form->ndim;
    pair->shape = form->shape;
    pair->count = form->count;
    bool joined = subject->joining == JOIN_SUM    ? take_sums(&joiner, how)
                  : subject->joining == JOIN_ROWS ? take_rows(&joiner, how)
                                                  : take_whole(&joiner, how);
    for (size_t i = 0; i < joiner.loaded.count; i++)
        free(joiner.loaded.items[i]);
    free(joiner.loaded.items);
    return joined;
}
