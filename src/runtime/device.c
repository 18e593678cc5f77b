/* Gathers an op's device tensors, and hands them to the backend. */
#include "runtime/capture.h"
#include "runtime/slots.h"

#include <string.h>

enum {
    FLUSH_OPERANDS = 64
};

const struct device_backend *_Atomic device_backend;

void device_backend_set(const struct device_backend *given)
{
    device_backend = given;
}

void device_finish(void)
{
    if (device_backend)
        device_backend->finish();
}

void device_block_allocated(const void *address, uint64_t size)
{
    int saved_errno = errno;
    if (device_backend)
        device_backend->block_allocated(address, size);
    errno = saved_errno;
}

void device_block_freed(const void *address)
{
    int saved_errno = errno;
    if (device_backend)
        device_backend->block_freed(address);
    errno = saved_errno;
}

static struct device_work *work_of(struct op *op)
{
    if (!op->work && (op->work = memory_or_fail(sizeof *op->work)))
        op->work->awaited = 1;
    return op->work;
}

static struct slot *add_slot(struct device_work *work)
{
    struct chunk *chunk = &work->first;
    for (uint32_t index = work->slot_count; chunk && index >= CHUNK_SLOTS; index -= CHUNK_SLOTS)
        chunk = chunk->next ? chunk->next : (chunk->next = memory_or_fail(sizeof *chunk));
    return chunk ? &chunk->slots[work->slot_count++ % CHUNK_SLOTS] : NULL;
}

static bool keep_extents(struct device_work *work, const int64_t *extents, int count)
{
    if (!extents || count == 0)
        return true;
    if (work->extent_capacity - work->extent_count < (size_t)count) {
        size_t capacity = 4 * (work->extent_count + (size_t)count);
        int64_t *larger = realloc(work->extents, capacity * sizeof *larger);
        if (!larger)
            return false;
        work->extents = larger;
        work->extent_capacity = capacity;
    }
    memcpy(work->extents + work->extent_count, extents, (size_t)count * sizeof *extents);
    work->extent_count += (size_t)count;
    return true;
}

void op_set_stream(struct op *op, struct device_stream stream)
{
    int saved_errno = errno;
    if (op && work_of(op)) {
        op->work->stream = stream;
        op->work->has_stream = op->work->stream_given = true;
    }
    errno = saved_errno;
}

static void add_awaited(struct op *op, const struct operand_fields *operand)
{
    struct device_work *work = op->work;
    const struct tensor_view *tensor = operand->tensor;
    const struct slot wanted = {op->operands.size,
                                tensor->data,
                                work->extent_count,
                                tensor->dtype,
                                tensor->ndim,
                                tensor->strides != NULL,
                                operand->flags & OPERAND_WRITTEN};
    struct slot *slot = NULL;
    if (keep_extents(work, tensor->shape, tensor->ndim) &&
        keep_extents(work, tensor->strides, tensor->ndim) && operand_buffer_add(&op->operands, operand))
        slot = add_slot(work);
    if (slot)
        *slot = wanted;
    else
        file_fail(ENOMEM);
}

static bool is_empty(const struct tensor_view *tensor)
{
    for (int i = 0; i < tensor->ndim; i++)
        if (tensor->shape[i] <= 0)
            return true;
    return false;
}

void op_add_device_tensor(struct op *op, const char *name, const struct tensor_view *tensor,
                          struct place place, unsigned flags)
{
    static const struct sketch nothing;
    int saved_errno = errno;
    if (!op_wants(op, flags) || !work_of(op)) {
        errno = saved_errno;
        return;
    }
    if (!place.storage && tensor->data && device_backend)
        place = device_backend->locate(tensor->data);
    if (flags & OPERAND_NO_DIGEST) {
        op_add_tensor(op, name, tensor, place, flags);
    } else if (!device_backend || tensor->ndim < 0 || tensor->ndim > TENSOR_MAX_DIMS) {
        op->work->gap =
            device_backend ? "a tensor of too many dimensions" : "a tensor on a GPU that is not traced";
        op_add_tensor(op, name, tensor, place, flags | OPERAND_UNCOVERED);
    } else {
        struct operand_fields operand = {name, ROLE_TENSOR, flags, tensor, place.storage, place.offset};
        operand.sketch = settings.sketch ? &nothing : NULL;
        operand.awaited = !is_empty(tensor);
        if (op->candidate)
            capture_operand(op, &operand, false);
        if (operand.awaited)
            add_awaited(op, &operand);
        else if (!operand_buffer_add(&op->operands, &operand))
            file_fail(ENOMEM);
    }
    errno = saved_errno;
}

void device_flush(struct op *op)
{
    struct device_work *work = op->work;
    int saved_errno = errno;
    while (work->has_stream && work->flushed < work->slot_count) {
        struct device_operand operands[FLUSH_OPERANDS];
        uint32_t count = 0;
        for (; count < FLUSH_OPERANDS && work->flushed < work->slot_count; work->flushed++) {
            const struct slot *slot = slot_at(work, work->flushed);
            const int64_t *shape = slot->ndim ? work->extents + slot->extents : NULL;
            operands[count++] = (struct device_operand){work->flushed,
                                                        {slot->data, slot->dtype, slot->ndim, shape,
                                                         shape && slot->strided ? shape + slot->ndim : NULL}};
        }
        work->awaited += count;
        device_backend->hash(op, work->stream, operands, count, settings.sketch);
    }
    errno = saved_errno;
}

void op_before_work(struct device_stream stream)
{
    struct op *op = children_entered_op();
    int saved_errno = errno;
    if (op && work_of(op) && !op->work->stream_given) {
        op->work->stream = stream;
        op->work->has_stream = true;
        device_flush(op);
    }
    errno = saved_errno;
}
