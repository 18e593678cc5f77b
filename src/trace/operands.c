#include "trace/operands.h"

#include "trace/format.h"
#include "util/shield.h"

#include <stdalign.h>
#include <stdlib.h>
#include <string.h>

enum {
    NAME_MAX_BYTES = 512,
    FORM_FIXED_FIELDS = 5
};

static bool reserve(struct operand_buffer *buffer, size_t room)
{
    if (buffer->capacity - buffer->size >= room)
        return true;
    size_t capacity = 2 * (buffer->size + room);
    struct shield shield = shield_raise();
    unsigned char *bytes = realloc(buffer->bytes, capacity);
    if (bytes) {
        buffer->bytes = bytes;
        buffer->capacity = capacity;
    }
    shield_lower(shield);
    return bytes != NULL;
}

static unsigned char *put_form(unsigned char *at, const struct operand_fields *operand, size_t name_size)
{
    const struct tensor_view *tensor = operand->tensor;
    at = put_number(at, operand->role);
    at = put_number(at, operand->flags);
    at = put_number(at, tensor->dtype);
    at = put_number(at, (uint64_t)tensor->ndim << 1 | (tensor->strides != NULL));
    for (int i = 0; i < tensor->ndim; i++)
        at = put_number(at, tensor->shape[i] > 0 ? (uint64_t)tensor->shape[i] : 0);
    for (int i = 0; tensor->strides && i < tensor->ndim; i++)
        at = put_number(at, zigzag(tensor->strides[i]));
    at = put_number(at, name_size);
    return name_size ? mempcpy(at, operand->name, name_size) : at;
}

bool operand_buffer_add(struct operand_buffer *buffer, const struct operand_fields *operand)
{
    const size_t alignment = alignof(struct buffered_operand);
    size_t name_size = operand->name ? strnlen(operand->name, NAME_MAX_BYTES) : 0;
    size_t form_room = (FORM_FIXED_FIELDS + 2 * (size_t)operand->tensor->ndim) * NUMBER_MAX_BYTES + name_size;
    if (!reserve(buffer, sizeof(struct buffered_operand) + sizeof(struct sketch) + form_room + alignment))
        return false;

    struct buffered_operand *added = (struct buffered_operand *)(buffer->bytes + buffer->size);
    *added = (struct buffered_operand){
        .storage = operand->storage,
        .offset = operand->offset,
        .digest = operand->digest,
        .has_digest = !(operand->flags & OPERAND_NO_DIGEST) && !operand->awaited,
        .has_sketch = operand->sketch != NULL,
    };
    if (operand->sketch)
        memcpy(added + 1, operand->sketch, sizeof *operand->sketch);
    unsigned char *end = put_form(buffered_form(added), operand, name_size);
    added->form_size = (uint32_t)(end - buffered_form(added));
    added->size = (uint32_t)(((size_t)(end - (unsigned char *)added) + alignment - 1) & ~(alignment - 1));
    buffer->size += added->size;
    buffer->count++;
    return true;
}

void operand_buffer_fill(struct operand_buffer *buffer, size_t position, struct digest digest,
                         const struct sketch *sketch)
{
    struct buffered_operand *operand = (struct buffered_operand *)(buffer->bytes + position);
    operand->digest = digest;
    operand->has_digest = true;
    if (sketch && operand->has_sketch)
        memcpy(operand + 1, sketch, sizeof *sketch);
}

void operand_buffer_give_up(struct operand_buffer *buffer, size_t position, enum operand_flag flag)
{
    _Static_assert(ROLE_COUNT <= 0x80 && OPERAND_NO_DIGEST < 0x80, "they lie in a form's first two bytes");
    buffered_form((struct buffered_operand *)(buffer->bytes + position))[1] |= flag;
}

bool operand_buffer_copy(struct operand_buffer *buffer, const struct operand_buffer *original)
{
    if (!reserve(buffer, original->size))
        return false;
    if (original->size)
        memcpy(buffer->bytes, original->bytes, original->size);
    buffer->size = original->size;
    buffer->count = original->count;
    return true;
}
