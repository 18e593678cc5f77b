/* Writes one trace file. Each thread appends to a mapped tail of its own, so an op is on file as soon as it
 * has ended, and only a full tail takes a lock. Functions that can fail return false or NULL with errno set.
 */
#pragma once

#include "digest/digest.h"
#include "digest/sketch.h"
#include "trace/inflow.h"
#include "trace/row_hashes.h"
#include "trace/state.h"

struct writer;
struct tail;

/* Fails with EEXIST rather than overwrite, and leaves no file behind if it fails. No descriptor stays open,
 * since programs close those they don't know. */
struct writer *writer_create(const char *path, enum file_role role);

/* To add notes to a file that its writer has finished with. */
struct writer *writer_reopen(const char *path);

/* Its tails must be freed first. */
void writer_free(struct writer *writer);

struct note {
    const char *key, *value;
};

bool writer_add_notes(struct writer *writer, const struct note *notes, size_t count);
uint64_t writer_length(const struct writer *writer);
void writer_set_progress(struct writer *writer, uint64_t progress);
/* Of ops that have their order, and will be added later. */
void writer_count_pending(struct writer *writer, int change);
void writer_set_failure(struct writer *writer, int error_number);

/* Async-signal-safe. */
void writer_set_ending(struct writer *writer, enum ending ending, int status);

struct operand_fields {
    const char *name;
    enum operand_role role;
    unsigned flags;
    const struct tensor_view *tensor; /* its data is not used */
    uint64_t storage, offset;
    struct digest digest;
    const struct sketch *sketch; /* or NULL */
    bool awaited;                /* the digest and the sketch come later, if at all */
};

/* The operands of an op that has not ended; starts zeroed. */
struct operand_buffer {
    unsigned char *bytes;
    size_t size, capacity;
    uint32_t count;
};

bool operand_buffer_add(struct operand_buffer *buffer, const struct operand_fields *operand);

/* For an awaited operand, by the size that the buffer had before it was added. Without a `sketch`, it keeps
 * the one that it was added with. `flag` says why it has no digest. */
void operand_buffer_fill(struct operand_buffer *buffer, size_t position, struct digest digest,
                         const struct sketch *sketch);
void operand_buffer_give_up(struct operand_buffer *buffer, size_t position, enum operand_flag flag);

/* Into an empty buffer. */
bool operand_buffer_copy(struct operand_buffer *buffer, const struct operand_buffer *original);

struct op_stamp {
    uint64_t order; /* among the ops of the process, by when they ended */
    uint32_t step;
    uint32_t thread;
    const struct stream_place *place; /* NULL for an op on the host */
};

/* A tail serves one thread at a time. */
struct tail *tail_create(struct writer *writer);
bool tail_add_op(struct tail *tail, const struct op_info *info, struct op_stamp stamp,
                 struct operand_buffer *operands);
bool tail_add_inflow(struct tail *tail, const struct inflow *inflow);
bool tail_add_rows(struct tail *tail, const struct row_hashes *rows);
/* In the child of a fork: what is still written to the tail no longer reaches the parent's file. */
void tail_disown(struct tail *tail);
void tail_free(struct tail *tail);
