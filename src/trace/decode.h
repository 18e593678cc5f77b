/* Turns the bytes of one trace file into notes and ops. Private to src/trace. */
#pragma once

#include "trace/stored.h"
#include "trace/trace.h"

void trace_file_free(struct trace_file *file);

/* lookup.c: keeps file_note quick among many notes. */
void notes_index(struct arena *arena, struct trace_file *file);

/* lookup.c: names a process among those of all hosts. */
uint64_t process_key(const struct trace_file *on_same_host, long long pid);

struct block_position {
    uint64_t slot, sequence;
};

/* Reads the RECORD_BEGIN that opens a block's records. */
bool decode_position(const unsigned char *records, size_t size, struct block_position *position);

/* Adds a block's notes and ops to `file`. False if the records are malformed. */
bool decode_records(struct trace *trace, struct trace_file *file, const unsigned char *records, size_t size);

/* named_regions.c: adds the note to the file's marks, if it is one. */
bool decode_mark(struct pool *pool, struct trace_file *file, struct trace_note note);

struct visited_block {
    uint64_t offset, end; /* in the file */
    bool is_tail;
    const unsigned char *records;
    size_t size;
};

/* Takes a file's blocks in place of decode_records, each once. */
struct block_visitor {
    bool (*visit)(void *context, const struct visited_block *block);
    void *context;
    size_t tails;   /* counted meanwhile */
    uint32_t steps; /* unless 0, it may be spared the blocks of later ones */
    bool done;      /* it wants no more */
};

struct read_meter {
    const struct read_progress *progress;
    uint64_t done, total;
    struct block_visitor *visitor; /* or NULL */
    uint64_t stored_bytes;         /* of the blocks so far */
    uint64_t packed_size;          /* of the trace's archive, or 0 */
};

#define OPS_DO_NOT_ADD_UP "is damaged: ops are missing or repeated"

/* A file that is read while it is written has holes where a tail was emptied meanwhile. */
static inline bool file_is_unfinished(const struct trace_file *file)
{
    return file->state.ending == ENDING_NONE || file->state.failure || file->state.pending;
}

/* Gives the visitor the blocks that it was given before between these offsets. False if one cannot be read.
 */
bool decode_blocks_again(const struct stored_file *stored, uint64_t offset, uint64_t end,
                         struct block_visitor *visitor);

/* Reads the blocks of a file whose header is good, and sets its `damage` if some are not. */
void decode_blocks(struct trace *trace, struct trace_file *file, const struct stored_file *stored,
                   struct read_meter *meter);
