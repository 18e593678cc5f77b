/* Adds blocks to a trace file. Private to src/trace. */
#pragma once

#include "trace/format.h"
#include "trace/writer.h"

struct mapped_block {
    struct block_header *header; /* followed by the room for records */
    void *mapping;
    size_t mapping_size;
};

uint32_t writer_new_slot(struct writer *writer);

/* `header` gives the type, raw size and steps. */
bool writer_append(struct writer *writer, struct block_header *header, const void *data, uint32_t size);

/* Adds an empty tail, with its disk space reserved: a store to it must never raise SIGBUS. */
bool writer_map_tail(struct writer *writer, uint32_t size, struct mapped_block *block);

enum {
    DEFLATER_BITS = 13
};

/* Scratch space. */
struct deflater {
    uint16_t seen[1 << DEFLATER_BITS]; /* where each hash of a few bytes last was */
    struct code {
        uint16_t bits, width;
    } symbols[286], distances[30];
};

static inline size_t deflated_bound(uint32_t size)
{
    return (size_t)size + size / 8 + 32;
}

/* `stream` has room for deflated_bound(size) bytes. Returns how many it holds. */
size_t deflate_records(struct deflater *deflater, const unsigned char *records, uint32_t size,
                       unsigned char *stream);
