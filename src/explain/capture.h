/* Reads what `trace --capture` saved of an op. The files may be a stranger's: they are believed only as far
 * as they agree with the trace. */
#pragma once

#include "bisect/finding.h"

struct captured_operand {
    const struct operand *traced; /* its name, dtype, shape, strides, role and digest */
    const char *file;             /* the path of a tensor's .npy, or NULL */
    const char *absent;           /* why a tensor has no file, or only a part: a clause */
    uint64_t kept;                /* elements in the file; the first ones, if not all */
    const void *value;            /* an argument's elements; a text ends with a 0 */
};

struct capture {
    const char *directory; /* holds manifest.json */
    const struct traced_op *op;
    const struct trace_file *process;
    struct captured_operand *operands; /* as many as the op has, in its order */
    const struct trace_note *notes;    /* the probe's */
    size_t note_count;
};

struct capture_list {
    const struct capture *const *items;
    uint32_t count;
};

/* The op of an origin in each run, and the operand of each that was measured. */
struct captured_pair {
    const struct capture *captures[SIDES]; /* the first of the pieces */
    const struct captured_operand *operands[SIDES];
    struct rerun *reruns[SIDES]; /* NULL if the captures came with the traces */
    struct capture_list pieces[SIDES], peers[SIDES];
    enum joining joining;

    /* The two tensors that were compared. Where they are joined from pieces, they have the rows and the scale
     * of the side `base`: the one with fewer rows, or else with fewer pieces. */
    enum side base;
    double divisor; /* of the other side's sum */
    const void *values[SIDES];
    enum dtype dtypes[SIDES];
    int ndim;
    const int64_t *shape;
    uint64_t count; /* fewer than the shape has, if only a part was saved */
};

/* Whether the trace holds any tensor data. */
bool captures_exist(const struct trace *trace);

bool capture_exists(const struct trace *trace, const struct trace_file *process, const struct traced_op *op);

const struct capture *capture_read(struct arena *arena, const struct trace *trace,
                                   const struct trace_file *process, const struct traced_op *op,
                                   struct error *error);

/* NULL if there is none. */
const char *capture_note(const struct capture *capture, const char *key);
const struct captured_operand *capture_operand(const struct capture *capture, const char *name, bool written);

/* A tensor's kept elements in row-major order, checked against its digest. The caller frees them. */
void *capture_values(const struct captured_operand *operand, struct error *error);

/* npy.c: the elements of a .npy file that must hold `count` of that type. The caller frees them. */
void *npy_read(const char *path, enum dtype dtype, uint64_t count, struct error *error);

/* A stranger's capture may be a link to a file of the user's. */
#define CAPTURE_OPEN_FLAGS O_NOFOLLOW
