#include "runtime/capture.h"

#include "digest/layout.h"
#include "job/variables.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

static struct selection selection;
static uint64_t budget = DEFAULT_CAPTURE_SIZE;
static _Atomic uint64_t seen[MAX_SELECTORS];
static atomic_bool spent;
static _Thread_local struct copy *last_copy;

void capture_start(void)
{
    const char *text = getenv(VARIABLE_CAPTURE), *size = getenv(VARIABLE_CAPTURE_SIZE);
    char *own = text && *text ? strdup(text) : NULL;
    struct error error;
    if (!own)
        return;
    if (!selection_parse(own, &selection, &error))
        runtime_warn("not capturing: in " VARIABLE_CAPTURE ", %s", error.message);
    else if (size && *size && !capture_size_parse(size, &budget, &error))
        runtime_warn("not capturing: in " VARIABLE_CAPTURE_SIZE ", %s", error.message);
    else
        settings.capture = true;
}

void capture_forked(void)
{
    for (int i = 0; i < selection.count; i++)
        seen[i] = 0;
}

void capture_begin(struct op *op)
{
    uint32_t open = 0;
    for (int i = 0; i < selection.count && !spent; i++)
        if (range_holds(selection.selectors[i].step, op->step) && seen[i] < selection.selectors[i].nth.last)
            open |= 1U << i;
    if (open && (op->candidate = calloc(1, sizeof *op->candidate))) {
        op->candidate->selectors = open;
        op->candidate->end = &op->candidate->operands;
    }
}

static void let_go(struct copy *copy)
{
    if (copy && --copy->users == 0)
        free(copy);
}

void capture_forget(struct op *op)
{
    struct candidate *candidate = op->candidate;
    for (struct kept_operand *operand = candidate->operands, *next; operand; operand = next) {
        next = operand->next;
        let_go(operand->copy);
        free(operand);
    }
    for (struct kept_note *note = candidate->notes, *next; note; note = next) {
        next = note->next;
        free(note);
    }
    free(candidate);
    op->candidate = NULL;
    let_go(last_copy);
    last_copy = NULL;
}

static void copy_elements(const struct tensor_view *tensor, char *to, uint64_t size)
{
    struct layout layout;
    layout_of(tensor, &layout);
    if (layout_is_contiguous(&layout)) {
        memcpy(to, layout.data, size);
        return;
    }
    struct gather gather;
    char piece[2 * GATHER_MAX_RUN];
    gather_start(&gather, layout.data, layout.element_size, layout.axes, layout.axis_count);
    for (size_t got; size > 0 && (got = gather_next(&gather, piece, sizeof piece)) > 0; size -= got) {
        got = got < size ? got : size;
        to = mempcpy(to, piece, got);
    }
}

static struct copy *copy_of(const struct operand_fields *operand, uint64_t size)
{
    if (!last_copy || last_copy->size != size || !digest_equal(last_copy->digest, operand->digest)) {
        struct copy *copy = malloc(sizeof *copy + size);
        if (!copy)
            return NULL;
        *copy = (struct copy){1, operand->digest, size};
        if (size > 0)
            copy_elements(operand->tensor, copy->bytes, size);
        let_go(last_copy);
        last_copy = copy;
    }
    last_copy->users++;
    return last_copy;
}

static struct kept_operand *describe(const struct operand_fields *operand)
{
    const struct tensor_view *tensor = operand->tensor;
    const char *name = operand->name ? operand->name : "";
    struct kept_operand *kept =
        calloc(1, sizeof *kept + 2 * (size_t)tensor->ndim * sizeof(int64_t) + strlen(name) + 1);
    if (!kept)
        return NULL;
    int64_t *shape = kept->extents, *strides = shape + tensor->ndim;
    kept->count = 1;
    for (int i = tensor->ndim - 1; i >= 0; i--) {
        shape[i] = tensor->shape[i] > 0 ? tensor->shape[i] : 0;
        strides[i] = tensor->strides ? tensor->strides[i] : (int64_t)kept->count;
        kept->count *= (uint64_t)shape[i];
    }
    kept->tensor = (struct tensor_view){NULL, tensor->dtype, tensor->ndim, shape, strides};
    kept->fields = *operand;
    kept->fields.tensor = &kept->tensor;
    kept->fields.name = memcpy(strides + tensor->ndim, name, strlen(name) + 1);
    return kept;
}

static bool is_favoured(const struct candidate *candidate, const struct operand_fields *operand)
{
    for (int i = 0; i < selection.count; i++) {
        struct range wanted = selection.selectors[i].operand;
        if (candidate->selectors >> i & 1 && wanted.first <= wanted.last)
            return range_holds(wanted, candidate->operand_count);
    }
    return operand->flags & OPERAND_WRITTEN;
}

/* Returns why they are not all there, or NULL. */
static const char *keep_values(struct candidate *candidate, struct kept_operand *kept,
                               const struct operand_fields *operand, bool on_host)
{
    if (!on_host)
        return "it is on a GPU, and those are not captured";
    if (operand->flags & OPERAND_SHAPE_ONLY)
        return "the op does not use its values";
    if (operand->flags & OPERAND_PENDING)
        return "it is written after the op returns";
    if (operand->flags & OPERAND_NO_DIGEST)
        return "the trace does not read its values";
    uint64_t element = dtype_size(kept->tensor.dtype), count = kept->count;
    if (operand->role == ROLE_TENSOR) {
        uint64_t *copied = &candidate->copied[kept->favoured], room = (budget - *copied) / element;
        if (count > room && !kept->favoured)
            return CAPTURE_TOO_LARGE;
        count = count < room ? count : room;
        *copied += count * element;
    }
    if (!(kept->copy = copy_of(operand, count * element)))
        return "there was no memory for a copy";
    return count < kept->count ? CAPTURE_TOO_LARGE : NULL;
}

void capture_operand(struct op *op, const struct operand_fields *operand, bool on_host)
{
    struct candidate *candidate = op->candidate;
    if (operand->role == ROLE_TENSOR && !candidate->has_tensor) {
        candidate->has_tensor = true;
        for (int i = 0; i < selection.count; i++)
            if (!selector_fits_shape(&selection.selectors[i], operand->tensor->ndim, operand->tensor->shape))
                candidate->selectors &= ~(1U << i);
    }
    struct kept_operand *kept = candidate->selectors ? describe(operand) : NULL;
    if (!kept) {
        capture_forget(op);
        return;
    }
    kept->favoured = is_favoured(candidate, operand);
    if (operand->role != ROLE_GENERATOR)
        kept->absent = keep_values(candidate, kept, operand, on_host);
    *candidate->end = kept;
    candidate->end = &kept->next;
    candidate->operand_count++;
}

void capture_end(struct op *op, const struct op_info *info, struct op_stamp stamp)
{
    struct candidate *candidate = op->candidate;
    bool chosen = false;
    for (int i = 0; i < selection.count && candidate->operands; i++) {
        const struct selector *selector = &selection.selectors[i];
        if (candidate->selectors >> i & 1 && (candidate->has_tensor || !selector->shape) &&
            selector_fits_op(selector, info) && range_holds(selector->rank, (uint64_t)file_rank()))
            chosen |= range_holds(selector->nth, ++seen[i]);
    }
    if (chosen && !capture_save(candidate, info, stamp, budget))
        spent = true;
}

bool op_captured(struct op *op, const char *name)
{
    if (!op || !op->candidate)
        return false;
    for (int i = 0; i < selection.count; i++)
        if (selection.selectors[i].op && strcmp(selection.selectors[i].op, name) != 0)
            op->candidate->selectors &= ~(1U << i);
    int saved_errno = errno;
    if (!op->candidate->selectors)
        capture_forget(op);
    errno = saved_errno;
    return op->candidate;
}

void op_capture_note(struct op *op, const char *key, const char *value)
{
    if (!op || !op->candidate)
        return;
    int saved_errno = errno;
    struct kept_note *note = malloc(sizeof *note + strlen(key) + strlen(value) + 2),
                     **end = &op->candidate->notes;
    if (note) {
        note->next = NULL;
        stpcpy(stpcpy(note->texts, key) + 1, value);
        while (*end)
            end = &(*end)->next;
        *end = note;
    }
    errno = saved_errno;
}

bool op_needs_values(const struct op *op)
{
    return settings.sketch || (op && op->candidate);
}
