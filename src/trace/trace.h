/* A trace as read into memory. Texts, stacks, sites, shapes and forms are interned in a pool, so two traces
 * that share a pool compare them by address. */
#pragma once

#include "digest/digest.h"
#include "digest/sketch.h"
#include "trace/inflow.h"
#include "trace/names.h"
#include "trace/row_hashes.h"
#include "trace/state.h"
#include "util/error.h"
#include "util/pool.h"

#include <string.h>

/* Everything about an operand but its place and its values. */
struct form {
    const char *name; /* "" if it has none */
    const int64_t *shape;
    const int64_t *strides; /* in elements */
    uint64_t count;         /* of elements */
    int64_t low, high;      /* the bytes that it spans, from its first element */
    enum operand_role role;
    unsigned flags;
    enum dtype dtype;
    int ndim;
    bool dense; /* it fills its span */
};

struct operand {
    const struct form *form;
    const struct sketch *sketch; /* or NULL */
    uint64_t storage, offset;
    struct digest digest;
};

struct traced_op {
    const struct op_info *info; /* its `site` is never NULL */
    struct operand *operands;
    const struct stream_place *place; /* NULL for an op on the host */
    uint64_t order;
    uint32_t operand_count;
    uint32_t step;
    uint32_t thread;
    uint32_t part; /* 0, but for the ancestors in an excerpt: only ops of one part are counterparts */
};

struct trace_note {
    const char *key, *value;
};

/* Where a named region begins or ends, or where a process first worked after a mark from outside. */
struct mark {
    enum mark_kind {
        MARK_BEGIN,
        MARK_END,
        MARK_SEEN
    } kind;
    const char *name, *facts;
    uint64_t order, time;
    uint32_t step;
};

struct trace_file {
    const char *name;
    struct file_state state;
    const char *damage; /* a clause, if part of the file could not be read */
    bool ops_lost;      /* one that was being written at the end, and with it those that came later */
    size_t ops_beyond;  /* those later ones, which follow `ops` in its array, if the file is not damaged */
    LIST(struct trace_note) notes;
    LIST(struct traced_op) ops; /* by order; only those that came before any damage */
    size_t region_count;        /* among those */
    uint32_t last_step;         /* of its last op, where `ops` is only a window; see trace/survey.h */
    size_t ops_left_out;        /* of `ops`, by a survey or its selection */
    uint64_t first_order;       /* of the process, once it is surveyed */
    uint32_t step_offset;       /* added to the steps on file; see trace/resumed.h */
    LIST(struct inflow) inflows;
    LIST(uint64_t) rounds; /* of each op of a window, where those are its positions */
    LIST(struct mark) marks;
    LIST(struct row_hashes) rows;
    const struct note_index *note_index; /* NULL if the notes are few */
    int rank;                            /* 0 outside a distributed job */
    int world_size;                      /* 0 if unknown */
};

/* See trace/attempts.h. */
struct job_attempt {
    struct attempt_mark mark;
    size_t ops;
    uint32_t steps;
    const char *ending;
    bool whole;
    uint64_t beginning; /* a hash of its first step's results */
    bool afresh;        /* it began as the job did, and not from a checkpoint */
};

enum read_depth {
    READ_ALL,
    READ_SITES,
    READ_NOTES,
    READ_LAUNCHES
};

struct trace {
    const char *path;
    struct pool *pool;
    struct arena arena;
    LIST(struct trace_file) launches;
    LIST(struct trace_file) processes; /* by rank, then by when they started */
    size_t op_count;                   /* without the regions */
    size_t region_count;
    LIST(struct inflow) inflows;
    bool has_sketches;
    LIST(const struct call_site *) native_sites; /* as they were recorded; see lines/lines.h */
    struct map seen_sites;
    enum read_depth depth;
    uint64_t record_bytes;         /* of all its blocks, once inflated */
    const char *refusal;           /* a clause, once the file being read is past a limit */
    bool transient;                /* one of many parts, whose sketches and places must not fill the pool */
    struct map rows;               /* the row_hashes of an operand, by its address */
    struct named_regions *regions; /* see named_regions.h; NULL in an excerpt */
    /* Of an excerpt: what it was cut from, and its region, which is NULL for what lies in none. */
    const struct trace *whole;
    const struct named_region *region;
    LIST(struct job_attempt) attempts; /* empty if the job ran once */
    size_t attempt;                    /* the one that the launches and processes are of */
    bool attempt_asked_for;
    LIST(struct trace_file) aside; /* the files of the others */
    const struct wrapper *wrapper; /* one that the job ran, or NULL; see trace/wrappers.h */
};

struct read_progress {
    void (*report)(void *context, uint64_t done, uint64_t total);
    void *context;
};

/* Fails if there is no trace to speak of; damage within one is kept in its files. `progress` may be NULL. */
struct trace *trace_read(const char *path, struct pool *pool, const struct read_progress *progress,
                         struct error *error);

/* The same, with no ops. */
struct trace *trace_read_part(const char *path, struct pool *pool, enum read_depth depth,
                              struct error *error);

/* Only the native sites of one launch's processes, which is quick if they have none. */
__attribute__((returns_nonnull)) struct trace *trace_read_sites(const char *launch_path, struct pool *pool);

void trace_sort_processes(struct trace *trace);
void trace_free(struct trace *trace);

/* NULL if there is no such note. */
const char *file_note(const struct trace_file *file, const char *key);
long long file_number(const struct trace_file *file, const char *key, long long otherwise);

/* From the first launch or process that has it. */
const char *trace_note(const struct trace *trace, const char *key);

/* Whether a process was started under a launch. */
bool launch_owns(const struct trace_file *launch, const struct trace_file *process);

/* The innermost frame in the user's code; failing that, the library's; or NULL. */
const struct frame *site_location(const struct call_site *site);

/* Whether it is a call of a library or of the driver, outside any framework's op. */
static inline bool op_is_native(const struct traced_op *op)
{
    const struct op_info *info = op->info;
    return info->phase == PHASE_NONE && !info->node && (op->place || info->child_count > 0);
}

static inline bool kind_is_passive(enum op_kind kind)
{
    return kind == OP_ALLOCATE || kind == OP_IMPORT;
}

static inline bool op_is_region(const struct traced_op *op)
{
    return op->operand_count == 0 && strcmp(op->info->name, REGION_NAME) == 0;
}

/* Whether the program itself recorded it, through ndbisect.h. */
static inline bool op_is_record(const struct traced_op *op)
{
    return op->info->kind == OP_EXPORT && op->operand_count == 1 &&
           strcmp(op->info->name, RECORD_OP_NAME) == 0;
}

/* Whether their shapes agree in all but the leading dimension. */
static inline bool forms_share_row(const struct form *a, const struct form *b)
{
    return a->ndim > 0 && a->ndim == b->ndim &&
           memcmp(a->shape + 1, b->shape + 1, (size_t)(a->ndim - 1) * sizeof *a->shape) == 0;
}

static inline bool operand_written(const struct operand *operand)
{
    return operand->form->flags & OPERAND_WRITTEN;
}

static inline bool operand_hashed(const struct operand *operand)
{
    return !(operand->form->flags & OPERAND_NO_DIGEST);
}

static inline uint64_t operand_bytes(const struct operand *operand)
{
    return operand->form->count * dtype_size(operand->form->dtype);
}

/* The value of an operand of one real element, which is its own digest. */
bool operand_value(const struct operand *operand, double *value);
