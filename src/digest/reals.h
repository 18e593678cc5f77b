/* Reads a tensor of any type and strides as doubles in row-major order; a complex element is two of them.
 * Inline, so that it is vectorised for the caller's instruction set. */
#pragma once

#include "digest/layout.h"
#include "digest/loops.h"
#include "digest/numbers.h"
#include "digest/tables.h"

#include <string.h>

enum {
    REALS_BUFFER_BYTES = 4 * GATHER_MAX_RUN
};

struct reals {
    enum dtype dtype; /* of one real */
    size_t size;
    const char *next; /* in the tensor if it is contiguous, and otherwise in `buffer` */
    uint64_t available;
    struct layout layout;
    struct gather gather;
    char buffer[REALS_BUFFER_BYTES];
};

/* Returns how many reals there are. */
static inline uint64_t reals_start(struct reals *reals, const struct tensor_view *tensor)
{
    struct layout *layout = &reals->layout;
    layout_of(tensor, layout);
    reals->dtype = real_dtype(tensor->dtype);
    reals->size = dtype_size(reals->dtype);
    reals->next = layout->data;
    reals->available = layout->size;
    if (!layout_is_contiguous(layout)) {
        gather_start(&reals->gather, layout->data, layout->element_size, layout->axes, layout->axis_count);
        reals->available = 0;
    }
    return layout->size / reals->size;
}

#define CONVERT(type, expression)                                    \
    for (size_t i = 0; i < count; i++) {                             \
        type element;                                                \
        memcpy(&element, from + i * sizeof element, sizeof element); \
        values[i] = (double)(expression);                            \
    }                                                                \
    return

ALWAYS_INLINE void reals_convert(const struct reals *reals, const char *restrict from,
                                 double *restrict values, size_t count)
{
    switch (reals->dtype) {
    case DTYPE_FLOAT32:
        CONVERT(float, element);
    case DTYPE_FLOAT64:
        CONVERT(double, element);
    case DTYPE_BFLOAT16:
        CONVERT(uint16_t, float_from_bits((uint32_t)element << 16));
    case DTYPE_FLOAT16:
        CONVERT(uint16_t, float16_value(element));
    case DTYPE_INT64:
        CONVERT(int64_t, element);
    case DTYPE_INT32:
        CONVERT(int32_t, element);
    case DTYPE_UINT8:
        CONVERT(uint8_t, element);
    case DTYPE_BOOL:
        CONVERT(uint8_t, element != 0);
    default:
        for (size_t i = 0; i < count; i++)
            values[i] = dtype_value(reals->dtype, from + i * reals->size);
    }
}

#undef CONVERT

/* Where the next `count` lie, still unconverted. `count` is at most SKETCH_CHUNK, and at most what is left.
 */
ALWAYS_INLINE const char *reals_take(struct reals *reals, size_t count)
{
    size_t bytes = count * reals->size;
    if (reals->available < bytes) {
        memmove(reals->buffer, reals->next, reals->available);
        reals->next = reals->buffer;
        reals->available += gather_next(&reals->gather, reals->buffer + reals->available,
                                        sizeof reals->buffer - reals->available);
    }
    reals->next += bytes;
    reals->available -= bytes;
    return reals->next - bytes;
}

ALWAYS_INLINE void reals_read(struct reals *reals, double *values, size_t count)
{
    const char *from = reals_take(reals, count);
    for (size_t at = 0; at < count * reals->size; at += CACHE_LINE)
        prefetch(from + at, PREFETCH_BYTES);
    reals_convert(reals, from, values, count);
}
