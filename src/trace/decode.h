/* Turns the bytes of one trace file into notes and ops. Private to src/trace. */
#pragma once

#include "trace/trace.h"

struct block_position {
    uint64_t slot, sequence;
};

/* Reads the RECORD_BEGIN that opens a block's records. */
bool decode_position(const unsigned char *records, size_t size, struct block_position *position);

/* Adds a block's notes and ops to `file`. False if the records are malformed. */
bool decode_records(struct trace *trace, struct trace_file *file, const unsigned char *records, size_t size);

/* named_regions.c: adds the note to the file's marks, if it is one. */
bool decode_mark(struct pool *pool, struct trace_file *file, struct trace_note note);

struct read_meter {
    const struct read_progress *progress;
    uint64_t done, total;
};

/* Reads the blocks of a file whose header is good, and sets its `damage` if some are not. */
void decode_blocks(struct trace *trace, struct trace_file *file, int descriptor, struct read_meter *meter);
