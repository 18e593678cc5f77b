#include "probes/mpi/buffers.h"

#include "probes/mpi/clocks.h"
#include "probes/native/readable.h"

#include <stdlib.h>
#include <string.h>

enum {
    MOST_GATHERED_BYTES = 1 << 30,
    LONG_DOUBLE_BYTES = 10,
    LONG_DOUBLE_PADDING = 6
};

static const char invalid[] = "arguments that MPI is not known to accept";
static const char too_large[] = "a scattered buffer that is too large to gather";

static struct segment *segment_at(const struct buffer *buffer, int index)
{
    return index == 0 ? (struct segment *)&buffer->first : &buffer->others[index - 1];
}

static int64_t number_at(const struct layout *layout, const void *array, int index)
{
    return layout->large ? ((const int64_t *)array)[index] : ((const int *)array)[index];
}

static void append(struct buffer *buffer, struct segment segment, int most)
{
    struct segment *last = buffer->count ? segment_at(buffer, buffer->count - 1) : NULL;
    if (last && last->type.handle == segment.type.handle &&
        last->address + (uintptr_t)(last->count * last->type.extent) == segment.address)
        last->count += segment.count;
    else if (last && !buffer->others && !(buffer->others = calloc((size_t)most, sizeof segment)))
        buffer->gap = too_large;
    else
        *segment_at(buffer, buffer->count++) = segment;
}

void buffer_describe(struct buffer *buffer, const struct mpi *mpi, const struct layout *layout,
                     enum portion portion, int rank, int ranks, bool unchecked)
{
    buffer->present = portion != PORTION_NONE;
    int blocks = portion == PORTION_NONE ? 0 : portion == PORTION_ONE ? 1 : ranks;
    int64_t before = 0;
    for (int i = 0; i < blocks && !buffer->gap; i++) {
        int64_t count = layout->counts ? number_at(layout, layout->counts, i) : layout->count;
        int64_t start = layout->displacements ? number_at(layout, layout->displacements, i) : before;
        before += count;
        if (count == 0 || (portion > PORTION_BLOCKS && i != rank))
            continue;
        mpi_handle handle = layout->types ? handle_at(mpi, layout->types, (size_t)i) : layout->type;
        if (count < 0 || (unchecked && !type_is_ready(mpi, handle))) {
            buffer->gap = invalid;
            return;
        }
        struct type type = type_of(mpi, handle);
        start = portion == PORTION_OWN_COUNT ? 0 : layout->types ? start : start * type.extent;
        if (type.size > 0)
            append(buffer, (struct segment){layout->address + (uintptr_t)start, count, type}, blocks);
    }
}

void buffer_retain(struct buffer *buffer, const struct mpi *mpi)
{
    for (int i = 0; i < buffer->count; i++)
        type_retain(mpi, &segment_at(buffer, i)->type);
    buffer->retained = true;
}

void buffer_release(struct buffer *buffer, const struct mpi *mpi)
{
    for (int i = 0; i < buffer->count && buffer->retained; i++)
        type_release(mpi, &segment_at(buffer, i)->type);
    free(buffer->others);
    *buffer = (struct buffer){0};
}

/* MPI may be handed a GPU's memory. */
static bool segment_is_readable(const struct segment *segment)
{
    uintptr_t first = segment->address + (uintptr_t)segment->type.first_byte;
    uintptr_t last =
        first + (uintptr_t)((segment->count - 1) * segment->type.extent + segment->type.span - 1);
    return page_is_readable(first / PAGE_BYTES) &&
           (first / PAGE_BYTES == last / PAGE_BYTES || page_is_readable(last / PAGE_BYTES));
}

/* As many whole elements as hold `bytes`. */
static struct segment shortened(struct segment segment, uint64_t bytes)
{
    uint64_t needed = bytes / (uint64_t)segment.type.size + (bytes % (uint64_t)segment.type.size > 0);
    segment.count = needed < (uint64_t)segment.count ? (int64_t)needed : segment.count;
    return segment;
}

/* MPICH refuses to pack from MPI_BOTTOM, so such a type is moved to count from another address. */
static bool pack(const struct mpi *mpi, struct segment segment, char *to)
{
    int size = (int)(segment.count * segment.type.size), position = 0;
    if (segment.type.dense) {
        memcpy(to, (const void *)segment.address, (size_t)size);
        return true;
    }
    if (segment.address)
        return mpi->Pack((const void *)segment.address, (int)segment.count, segment.type.handle, to, size,
                         &position, mpi->world) == MPI_OK &&
               position == size;
    mpi_handle shifted = 0;
    mpi->Type_create_hindexed(1, &(int){(int)segment.count}, &(int64_t){-(intptr_t)to}, segment.type.handle,
                              &shifted);
    mpi->Type_commit(&shifted);
    int result = mpi->Pack(to, 1, shifted, to, size, &position, mpi->world);
    mpi->Type_free(&shifted);
    return result == MPI_OK && position == size;
}

/* The caller frees it. NULL if it cannot be made. */
static char *gather(const struct buffer *buffer, const struct mpi *mpi, uint64_t limit, uint64_t room,
                    struct element element)
{
    char *packed = room <= MOST_GATHERED_BYTES ? malloc(room) : NULL, *end = packed;
    for (int i = 0; i < buffer->count && packed; i++) {
        struct segment segment = shortened(*segment_at(buffer, i), limit);
        if (!pack(mpi, segment, end)) {
            free(packed);
            return NULL;
        }
        end += segment.count * segment.type.size;
    }
    for (char *at = packed; packed && element.padded_period && at < end; at += element.padded_period)
        memset(at + LONG_DOUBLE_BYTES, 0, LONG_DOUBLE_PADDING);
    return packed;
}

const char *buffer_add(struct op *op, const char *name, const struct buffer *buffer, const struct mpi *mpi,
                       uint64_t limit, unsigned flags, char *clock_mode)
{
    if (!buffer->present)
        return NULL;
    const char *gap = buffer->gap;
    struct element element = buffer->count ? buffer->first.type.element : (struct element){DTYPE_UINT8};
    uint64_t room = 0;
    for (int i = 0; i < buffer->count && limit > 0; i++) {
        struct segment segment = shortened(*segment_at(buffer, i), limit);
        element = elements_mix(element, segment.type.element);
        room += (uint64_t)(segment.count * segment.type.size);
        gap = gap || segment_is_readable(&segment) ? gap : "a buffer that is not in host memory";
    }
    uint64_t size = room < limit ? room : limit;
    bool in_place = buffer->count == 1 && buffer->first.type.dense;
    gap = gap || element.dtype != DTYPE_UNKNOWN ? gap : "a datatype that mixes long double with others";
    char *packed = gap || in_place || size == 0 ? NULL : gather(buffer, mpi, limit, room, element);
    gap = gap || in_place || size == 0 || packed ? gap : too_large;

    enum dtype dtype = size % dtype_size(element.dtype) ? DTYPE_UINT8 : element.dtype;
    const int64_t length = (int64_t)(size / dtype_size(dtype));
    const void *data = packed ? packed : (const void *)buffer->first.address;
    op_add_tensor(op, name, &(struct tensor_view){data, dtype, 1, &length},
                  (struct place){in_place && size > 0 ? buffer->first.address : 0},
                  flags | (gap ? OPERAND_UNCOVERED : 0));
    if (clock_mode && !gap && size > 0)
        clocks_describe(data, size, (size_t)element.double_period, mpi->world_size, clock_mode);
    free(packed);
    return gap;
}
