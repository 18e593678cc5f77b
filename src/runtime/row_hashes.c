/* Takes the hashes of an op's rows; see trace/row_hashes.h. */
#include "trace/row_hashes.h"
#include "runtime/record.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

enum {
    /* The hash of a shorter row could be searched for, so only a small tensor of floats has such. */
    SHORT_ROW_BYTES = 16,
    MOST_SHORT_ROWS = 64
};

struct kept_rows {
    struct kept_rows *next;
    uint32_t operand, count;
    uint32_t hashes[];
};

static int64_t product(const int64_t *sizes, int count)
{
    int64_t result = 1;
    for (int i = 0; i < count; i++)
        result *= sizes[i];
    return result;
}

/* How many dimensions index the rows; 0 if the tensor gets none. Along the last dimension, a sample is found
 * wherever the batch lies, and whatever padding it has. */
static int outer_dimensions(const struct tensor_view *tensor)
{
    const int choices[] = {tensor->ndim - 1, 1};
    for (size_t i = 0; i < COUNT_OF(choices) && tensor->ndim > 0; i++) {
        int64_t count = product(tensor->shape, choices[i]);
        int64_t bytes = product(tensor->shape + choices[i], tensor->ndim - choices[i]) *
                        (int64_t)dtype_size(tensor->dtype);
        if (count >= 2 && count <= MOST_HASHED_ROWS &&
            (bytes >= SHORT_ROW_BYTES ||
             (bytes > 0 && dtype_is_float(tensor->dtype) && count <= MOST_SHORT_ROWS)))
            return choices[i];
    }
    return 0;
}

/* In elements. */
static int64_t row_offset(const struct tensor_view *tensor, int outer, int64_t row)
{
    if (!tensor->strides)
        return row * product(tensor->shape + outer, tensor->ndim - outer);
    int64_t offset = 0;
    for (int i = outer; i-- > 0; row /= tensor->shape[i])
        offset += row % tensor->shape[i] * tensor->strides[i];
    return offset;
}

void op_add_rows(struct op *op, const struct tensor_view *tensor, unsigned flags)
{
    if (!op_wants(op, flags) || !marks_want_rows() || flags & (OPERAND_NO_DIGEST | OPERAND_WEIGHT) ||
        op->operands.count == 0)
        return;
    int outer = outer_dimensions(tensor), saved_errno = errno;
    uint32_t count = (uint32_t)product(tensor->shape, outer);
    struct kept_rows *rows = outer ? malloc(sizeof *rows + count * sizeof *rows->hashes) : NULL;
    errno = saved_errno;
    if (!rows)
        return;
    struct tensor_view row = {NULL, tensor->dtype, tensor->ndim - outer, tensor->shape + outer,
                              tensor->strides ? tensor->strides + outer : NULL};
    *rows = (struct kept_rows){op->rows, op->operands.count - 1, count};
    for (uint32_t i = 0; i < count; i++) {
        row.data = (const char *)tensor->data + row_offset(tensor, outer, i) * (int64_t)dtype_size(row.dtype);
        rows->hashes[i] = row_hash(digest_tensor(&row));
    }
    op->rows = rows;
}

bool rows_write(const struct op *op, struct tail *tail, uint64_t order)
{
    for (const struct kept_rows *rows = op->rows; rows; rows = rows->next)
        if (!tail_add_rows(tail, &(struct row_hashes){order, rows->operand, rows->count, rows->hashes}))
            return false;
    return true;
}

void rows_release(struct op *op)
{
    for (struct kept_rows *rows; (rows = op->rows);) {
        op->rows = rows->next;
        free(rows);
    }
}
