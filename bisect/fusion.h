/* Compares a compiled region with a run that does the same work op by op, or in other regions. No op has a
 * partner there, so values are paired by their contents, and by the ops that read them. */
#pragma once

#include "bisect/graph.h"

/* fusion_values.c: all that one run has read or written, inside its regions too. */
struct values {
    struct map contents;
    struct map by_shape;      /* with a tolerance: lists of what has a sketch */
    struct map signatures;    /* of ops without a partner */
    struct map working;       /* the lanes that have such ops */
    struct map lanes;         /* those that have such a region */
    struct map draws;         /* by the generator's state before them */
    struct map foreign, left; /* by size_key: what only this run reads from outside, and what it leaves */
};

struct fusion {
    struct values values[SIDES];
    struct map readers; /* by what a region has written: the op that shows most about it */
    bool any_claim;
    struct map clean;   /* what regions have written that owes nothing to a difference */
    struct map regions; /* by event: a struct judgement, for each without a partner */
};

/* An operand, and the op that it belongs to. */
struct held {
    const struct event *event;
    const struct operand *operand;
    const struct held *next;
};

struct judgement {
    bool agrees, claims; /* neither if the other run does other work, or none */
    enum reach sink;
    /* An input that entered the runs with different values, and the other run's. */
    const struct operand *input;
    const struct held *entry;
};

static inline bool event_is_fused(const struct event *event)
{
    return strcmp(event->info->name, COMPILED_REGION_NAME) == 0;
}

/* A forward region hands its backward region whatever that needs, and not only the program's values. */
static inline bool reads_saved(const struct event *reader, const struct event *region)
{
    return !reader->partner && event_is_fused(reader) && reader->info->phase == PHASE_BACKWARD &&
           region->info->phase != PHASE_BACKWARD;
}

static inline bool operand_is_data(const struct operand *operand)
{
    return operand->form->role == ROLE_TENSOR && operand_hashed(operand) && operand->form->count > 0;
}

void fusion_index(struct graph *graph);

/* Whether the other run has the value that `at`, or a kernel inside it, reads or writes. */
bool value_shared(struct graph *graph, const struct event *at, const struct operand *operand);

/* Whether a read, in the order of memory, has a value that no difference between ops can explain. */
bool read_is_foreign(const struct event *event, const struct operand *read);

/* Whether what a kernel reads of its region's inputs was written with a value that the other run has, or
 * with `or_clean` at least made of such values. */
bool input_agrees(struct graph *graph, const struct event *region, const struct operand *read, bool or_clean);

uint64_t lane_key(const struct event *at);
uint64_t size_key(const struct event *at, const struct operand *operand);
uint64_t signature_key(const struct event *at, const struct traced_op *op);

/* The first of the records that were made inside a region; its own op if there are none. */
const struct traced_op *first_record(const struct event *region);

static inline bool op_is_generated(const struct traced_op *op)
{
    return strcmp(op->info->name, GENERATED_KERNEL_NAME) == 0;
}

static inline bool is_record_of(const struct traced_op *op, const struct event *region)
{
    return op->thread == region->op->thread && op->info->kind == OP_REPLAYED;
}

/* fusion_buffers.c: the data flow inside one region. */
struct call {
    const struct traced_op *op; /* which has its reads */
    bool tainted;
    struct buffer **sources; /* for each operand, the last write that it sees; NULL for any other */
};

struct buffer {
    struct call *call; /* NULL if nothing was recorded inside */
    const struct traced_op *op;
    const struct operand *written;
    struct buffer *older; /* in the same storage */
    enum {
        BUFFER_UNCOMPARED, /* the other run may never hold this value, or hold it transposed */
        BUFFER_AGREES,
        BUFFER_DIFFERS
    } standing;
    bool live;
    bool tainted; /* it differs, or may have been made from what does */
    /* Why the other run must have it: it is an operand of an op that both run, or an output. */
    const struct traced_op *witness;
    const struct operand *seen_as;
};

struct interior {
    LIST(struct call *) calls;
    LIST(struct buffer *) buffers; /* in order of writing */
    struct arena arena;
};

void interior_read(struct interior *interior, struct graph *graph, const struct event *region);
void interior_free(struct interior *interior);
struct buffer *first_differing(const struct interior *interior);

/* The first record, or else the region's own op, with a generator's state that the other run never has. */
const struct traced_op *stray_draw(struct graph *graph, const struct event *region);

/* fusion.c. Once the ops are aligned: judges each region that has no partner. */
void fusion_prepare(struct graph *graph);
void fusion_free(struct graph *graph);

/* Whether an input of a region without a partner owes nothing to any difference. */
bool fusion_input_is_clean(struct graph *graph, const struct event *event, const struct operand *read);

/* For a node of one run alone. */
void fusion_claim(struct graph *graph, struct node *node);

/* From the differences that no later op reads. */
void fusion_explore(struct graph *graph);

/* Whether the judgement of a region has said all that there is to say about this op, which has no partner. */
bool fusion_covers(const struct graph *graph, const struct event *event);

void fusion_count(struct finding *finding, const struct graph *graph);

/* fusion_eager.c: the ops by which the other run makes what `buffer` should hold, in order. */
struct slice {
    LIST(const struct event *) events;
    const struct operand *counterpart; /* NULL if it was not found */
};
struct slice slice_find(struct graph *graph, const struct event *region, const struct buffer *buffer);

/* The op of the other run that draws where the region begins to draw otherwise, or NULL. */
const struct event *draw_find(const struct graph *graph, const struct event *region,
                              const struct traced_op *draw);

/* True also if the buffer has no line of its own. */
bool on_line_of(const struct event *event, const struct buffer *buffer, const struct event *region);
