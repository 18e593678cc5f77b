/* An op that is being recorded, as the runtime's own files see it. */
#pragma once

#include "runtime/device.h"
#include "runtime/runtime.h"

/* Texts that an op keeps, by their positions from 1; 0 stands for NULL. Starts zeroed. */
struct texts {
    char *bytes;
    size_t size, capacity;
};

struct kept_child {
    size_t name, settings;
    enum child_kind kind;
    uint64_t task;
};

struct op {
    struct op *next; /* among the spare ones, or the one that was entered before it */
    struct operand_buffer operands;
    struct texts texts;
    struct device_work *work;    /* NULL unless it has a stream or a device tensor */
    struct candidate *candidate; /* NULL unless it may be captured */
    struct kept_rows *rows;
    uint32_t step;
    enum keeping keeping;
    bool in_call;
    int child_count;
    struct kept_child children[OP_MAX_CHILDREN];
};

/* record.c. A stamp takes the next order, so an op must be written for it. */
struct op_stamp record_stamp(const struct op *op);
void record_write(struct op *op, const struct op_info *info, struct op_stamp stamp);
void record_release(struct op *op);

/* row_hashes.c */
bool rows_write(const struct op *op, struct tail *tail, uint64_t order);
void rows_release(struct op *op);

/* children.c. Recording fails if memory is short. */
size_t texts_add(struct texts *texts, const char *text);
const char *texts_get(const struct texts *texts, size_t position);
struct op *children_entered_op(void);
void children_list(const struct op *op, struct child *children);

/* deliveries.c: takes over an op that has `work`, to record it once its digests are in; with no `info`, only
 * to release it then. */
void device_end(struct op *op, const struct op_info *info);

/* device.c: queues the digests of the tensors added so far, if the op's stream is known. */
void device_flush(struct op *op);
