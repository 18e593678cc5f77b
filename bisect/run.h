/* One run as the bisector sees it: its ops in lanes and steps, joined by data flow. */
#pragma once

#include "bisect/facts.h"
#include "bisect/overlaps.h"
#include "util/text.h"

#include <string.h>

/* A write that a read can see. */
struct source {
    struct event *event;
    const struct operand *written;
    /* Where those values lie in the reader's memory: `written` itself, unless they came by a way that no
     * probe sees, such as a pipe or a file, and were recognised by their digest. */
    const struct operand *placed;
};

/* What became of a written operand. */
enum fate {
    FATE_READ = 1 << 0,
    FATE_OVERWRITTEN = 1 << 1,
    FATE_TRAINED = 1 << 2,  /* it is a weight as a step of training leaves it */
    FATE_VOUCHED = 1 << 3,  /* something that was hashed depends on it */
    FATE_PERSISTS = 1 << 4, /* it is updated in place from step to step, and is no gradient */
    FATE_SHARED = 1 << 5,   /* its memory was handed to the program, which can write to it unseen */
    FATE_UNCHANGED = 1 << 6 /* it is inferred, and the kernel left it as it was: it is no write */
};

struct use {
    struct source *sources; /* of a read, oldest first */
    uint32_t source_count;
    unsigned fate : 31; /* of a write */
    bool forgetful : 1; /* of a read: earlier writes that it can see may be missing */
};

/* A use of the same memory on another stream, where neither op waits for the other and one of them writes. */
struct rival {
    struct event *event;
    const struct operand *operand;
};

struct event {
    const struct traced_op *op;
    const struct op_info *info;
    const struct trace_file *process;
    struct use *uses;          /* one for each operand */
    struct event *next_peer;   /* a ring of the same collective on each rank or replica */
    const struct rival *rival; /* or NULL */
    struct message *message;   /* of an MPI call, or NULL */
    struct token *token;       /* of a row: see sequences.h; or NULL */
    enum side side;
    uint32_t step;
    uint32_t role;     /* of its process, among those of its rank */
    uint32_t position; /* among its process's events */
    uint32_t depth;    /* the longest chain of ops that leads to it */
    bool background;   /* a loader's work, which runs ahead of the steps by any amount */
    bool on_gradients; /* it makes them, or works with those of its step */
    bool final;        /* no training follows it */

    /* Set by alignment: a partner in the other run, or a group of pieces, or neither. */
    struct event *partner;
    struct node *group;
    bool agrees;    /* with its partner, in every operand */
    bool tentative; /* the partner is a guess */
    uint64_t lineage;
};

struct run {
    const struct trace *trace;
    struct event *events; /* process by process, each in order */
    size_t count;
    size_t *process_starts; /* into `events`, with one more for the end */
    uint32_t steps;
    uint32_t first_step; /* set before run_build, which leaves out the earlier ones */
    int ranks, replicas;
};

/* Takes the ops of the first `step_limit` steps. `chained` numbers the steps of a rank's training processes
 * on from one another, as for a job that was resumed. */
void run_build(struct run *run, const struct trace *trace, enum side side, uint32_t step_limit, bool chained,
               struct arena *arena);

/* How many processes of the first rank finish a step. */
size_t trace_trainers(const struct trace *trace);

/* Whether they are regions of different names, whose ops have other callers even where they are the same. */
bool runs_are_two_calls(const struct run runs[SIDES]);

/* addresses.c: before flow_connect. */
void addresses_join(struct run *run);

/* flow.c */
void flow_connect(struct run *run, struct arena *arena);

/* streams.c: sets the events' rivals, once flow_connect has run. */
void streams_find_rivals(struct run *run, struct arena *arena);

/* provenance.c: joins what flow_connect cannot, across processes. */
void provenance_connect(struct run *run, struct arena *arena);

/* Hashes of what an op or operand is; equal for both runs. */
uint64_t operand_content(const struct operand *operand);
uint64_t event_identity(const struct event *event);

/* weights.c: the op whose gradient an optimizer's op works with; NULL if that cannot be told. */
const struct event *gradient_source(const struct event *event);

/* The op's own layer, or for an optimizer's op that of the weight or gradient that it works on; may be NULL.
 */
const char *event_layer(const struct event *event);

/* "model.head, float32[10,64]"; `layer` may be NULL. */
const char *describe_weight(struct arena *arena, const struct operand *weight, const char *layer);

static inline bool process_trains(const struct trace_file *process)
{
    return process->state.progress > 0;
}

static inline bool event_aligned(const struct event *event)
{
    return event->partner || event->group;
}

/* Whether it only provides memory: it computes nothing, so it is never an origin. */
static inline bool event_passive(const struct event *event)
{
    return kind_is_passive(event->info->kind);
}

static inline bool event_on_gpu(const struct event *event)
{
    return event->op->place != NULL;
}

/* Whether it is a call of a library such as BLAS, outside any framework's op. */
static inline bool event_is_host_call(const struct event *event)
{
    return op_is_native(event->op) && !event_on_gpu(event);
}

/* Whether it is a node of a graph that runs in a fixed order, or one row of such a node. The program takes a
 * graph's results unseen, and may make the next one's inputs from them. */
static inline bool event_is_row(const struct event *event)
{
    return event->info->mode && starts_with(event->info->mode, "rows=");
}

/* Of the token whose embedding the op looks up; -1 for any other op. */
static inline double event_token_position(const struct event *event)
{
    double position = -1;
    for (uint32_t i = 0; event_is_row(event) && i < event->op->operand_count; i++)
        if (strcmp(event->op->operands[i].form->name, "position") == 0)
            operand_value(&event->op->operands[i], &position);
    return position;
}

/* Whether a library called it, and not the user's code itself. */
static inline bool event_in_library(const struct event *event)
{
    return event->info->site->frame_count > 0 && !event->info->site->frames[0].user &&
           !op_is_record(event->op);
}

static inline struct use *event_use(const struct event *event, const struct operand *operand)
{
    return &event->uses[operand - event->op->operands];
}

static inline struct use *source_use(const struct source *source)
{
    return event_use(source->event, source->written);
}

/* The latest write that a read can see, or NULL. */
static inline const struct source *last_source(const struct use *use)
{
    return use->source_count ? &use->sources[use->source_count - 1] : NULL;
}

static inline struct event *last_writer(const struct use *use)
{
    return use->source_count ? last_source(use)->event : NULL;
}

static inline struct op_ref event_ref(const struct event *event)
{
    return event ? (struct op_ref){event->op,   event->process, event->info->site->layer,
                                   event->step, event->side,    main_child(event->info, NULL)}
                 : (struct op_ref){0};
}

#define FOR_EVENTS(each, run) \
    for (struct event * (each) = (run)->events; (each) < (run)->events + (run)->count; (each)++)

#define FOR_OPERANDS(each, event)                              \
    for (const struct operand *(each) = (event)->op->operands; \
         (each) && (each) < (event)->op->operands + (event)->op->operand_count; (each)++)

#define FOR_SOURCES(each, use)                         \
    for (const struct source *(each) = (use)->sources; \
         (each) && (each) < (use)->sources + (use)->source_count; (each)++)

/* Whether it draws from a random generator. */
static inline bool op_draws(const struct traced_op *op)
{
    for (uint32_t i = 0; i < op->operand_count; i++)
        if (op->operands[i].form->role == ROLE_GENERATOR)
            return true;
    return false;
}

static inline bool event_draws(const struct event *event)
{
    return op_draws(event->op);
}
