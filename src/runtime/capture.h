/* Saves the tensors of chosen ops. An op's name is known only when it ends, and by then it may have
 * overwritten its inputs; so each op that may yet be chosen keeps copies. */
#pragma once

#include "job/selector.h"
#include "runtime/record.h"

/* Elements in row-major order. The ops of one batch of rows share a weight's. */
struct copy {
    _Atomic int users;
    struct digest digest;
    uint64_t size;
    char bytes[];
};

struct kept_operand {
    struct kept_operand *next;
    struct operand_fields fields; /* its name and tensor are those below */
    struct tensor_view tensor;
    uint64_t count;
    struct copy *copy; /* or NULL */
    const char *absent;
    bool favoured;
    uint64_t kept;     /* elements saved */
    int64_t extents[]; /* the shape, the strides, and then the name */
};

struct kept_note {
    struct kept_note *next;
    char texts[]; /* the key, and then the value */
};

struct candidate {
    uint32_t selectors; /* a bit for each that it may yet fit */
    bool has_tensor;
    uint32_t operand_count;
    uint64_t copied[2]; /* bytes: of the other operands, and of the favoured ones */
    struct kept_operand *operands, **end;
    struct kept_note *notes;
};

#define CAPTURE_TOO_LARGE "it did not fit in the capture's size"

/* capture.c. Only capture_start and capture_begin are called for an op without a candidate. */
void capture_start(void);
void capture_forked(void);
void capture_begin(struct op *op);
void capture_operand(struct op *op, const struct operand_fields *operand, bool on_host);
void capture_end(struct op *op, const struct op_info *info, struct op_stamp stamp);
void capture_forget(struct op *op);

/* capture_files.c. Returns false once the job's `budget` is spent. */
bool capture_save(struct candidate *candidate, const struct op_info *info, struct op_stamp stamp,
                  uint64_t budget);

/* capture_manifest.c. The caller frees it; NULL if memory is short. */
char *capture_manifest(const struct candidate *candidate, const struct op_info *info, struct op_stamp stamp,
                       size_t *size);
