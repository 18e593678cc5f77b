/* A trace that is too large to hold. One pass keeps a few numbers for each section of it, and any positions
 * can then be read as a trace of their own, which is called a window. */
#pragma once

#include "trace/ranges.h"
#include "trace/trace.h"

/* How ops are dealt to sections, by their position. That is their step. Without steps it is their order in
 * the process, or in an MPI job their round: how many blocking collectives of all ranks came before. */
struct sectioning {
    bool by_order, by_round;
    uint64_t length; /* in positions */
    size_t count;    /* the last takes all that comes later */
    uint64_t shift;  /* by which the first is shorter */
};

/* Over all processes. */
struct section {
    /* Of names, forms and digests, and the order of what is handed to the program; not of source lines,
     * addresses, threads or the order of other ops. */
    uint64_t fingerprint;
    struct range_of_run positions; /* that have ops */
    uint64_t bytes;                /* of memory, roughly, to compare its ops */
    uint64_t ops, hashed;          /* the latter have every digest that is due */
    uint64_t helper_hashed;        /* the part of processes that do not train, beside one that does */
    uint64_t uncovered;
    uint64_t rounds_fingerprint; /* of the calls that end them, without their operands */
    /* An extra op is one whose site is not among the shared. An idle one changes nothing that was there
     * before. */
    uint64_t shared_fingerprint;
    uint64_t extra_ops, idle_extra_ops, passive_extra_ops;
    unsigned parts; /* at `--detail step`, a bit for each; see trace/parts.h */
    bool new_mode;  /* a process is first in some mode */
    bool notable;   /* an op makes its first NaN or infinity */
};

/* The sites that both of two traces have among their first ops; starts zeroed. */
struct shared_sites {
    struct map keys;
    bool by_stack; /* source lines tell them apart */
};

/* Of one process. */
struct process_summary {
    struct range_of_run positions;
    uint64_t lane;                            /* the same for its counterpart */
    uint64_t fingerprint, bytes, ops, hashed; /* as of a section */
    uint64_t order_count;                     /* from the first to the last that is used */
    bool plain;                               /* no op is uncovered or notable */
    bool helper;                              /* it does not train, and another of its rank does */
};

/* Of MPI calls; starts zeroed. */
struct traffic {
    uint64_t under_way; /* hashes of the sends, less those of the receives */
    struct map groups;  /* for each communicator, a sum of hashes of its collectives */
    bool out_of_step;
};

struct survey {
    struct trace *trace; /* as READ_NOTES gives it; not owned */
    struct sectioning sectioning;
    const struct shared_sites *shared; /* or NULL */
    uint32_t steps;                    /* after so many, nothing is read or checked; 0 for all */
    bool of_steps;                     /* the trace holds digests of steps, of which none is extra */
    bool trains;                       /* it has a backward pass or an optimizer */
    bool has_framework;                /* some op is no call of a library */
    struct traffic traffic;
    struct section *sections;
    struct process_summary *processes;
    struct surveyed_file *files;     /* one for each process */
    const char *gap_op, *gap_reason; /* of an uncovered op, or NULL */
};

static inline bool sectioning_has_steps(const struct sectioning *sectioning)
{
    return !sectioning->by_order && !sectioning->by_round;
}

/* Whether every MPI call meets its peers at its own position. */
static inline bool survey_is_in_step(const struct survey *survey)
{
    return !survey->traffic.under_way && !survey->traffic.out_of_step;
}

static inline size_t section_at(const struct sectioning *sectioning, uint64_t position)
{
    uint64_t shifted = position + sectioning->shift < position ? position : position + sectioning->shift;
    uint64_t index = sectioning->length == 1 ? shifted : shifted / sectioning->length;
    return index < sectioning->count ? (size_t)index : sectioning->count - 1;
}

/* Past the last, UINT64_MAX. */
static inline uint64_t section_start(const struct sectioning *sectioning, size_t index)
{
    return index == 0                  ? 0
           : index < sectioning->count ? index * sectioning->length - sectioning->shift
                                       : UINT64_MAX;
}

static inline struct range_of_run section_range(const struct sectioning *sectioning, size_t index)
{
    return (struct range_of_run){section_start(sectioning, index), section_start(sectioning, index + 1)};
}

static inline uint64_t position_of(const struct sectioning *sectioning, const struct trace_file *process,
                                   const struct traced_op *op)
{
    if (sectioning->by_round)
        return process->rounds.items[op - process->ops.items];
    return sectioning->by_order ? op->order - process->first_order : op->step;
}

/* Those of all its operands, as far as a digest is due. */
static inline unsigned op_flags(const struct traced_op *op)
{
    unsigned flags = 0;
    for (uint32_t i = 0; i < op->operand_count; i++) {
        unsigned own = op->operands[i].form->flags;
        flags |= own & OPERAND_SHAPE_ONLY ? own & OPERAND_UNCOVERED : own;
    }
    return flags;
}

/* Whether it is more than evidence. */
static inline bool op_is_counted(const struct traced_op *op)
{
    return !op_is_region(op) && op->info->kind != OP_REPLAYED;
}

static inline bool op_has_digests(const struct traced_op *op)
{
    return !(op_flags(op) & OPERAND_NO_DIGEST);
}

/* The memory that comparing the whole of a trace takes, roughly. Any depth but READ_LAUNCHES will do. */
uint64_t trace_weight(const struct trace *trace);

/* Fills in surveys that have their trace and sectioning, a file at a time on each core. What it finds damaged
 * is noted in the traces. Call survey_free in any case. */
bool surveys_take(struct survey *surveys, size_t count, const struct read_progress *progress,
                  struct error *error);
void survey_free(struct survey *survey);

/* The op is valid only during the call. */
typedef bool op_visitor(void *context, const struct traced_op *op);

/* survey_walk.c, for traces with only their notes. The ops of each thread come in order, until `visit`
 * returns false. */
void trace_walk(const struct trace *trace, size_t process, op_visitor *visit, void *context);
void shared_sites_find(struct shared_sites *shared, const struct trace *a, const struct trace *b);
bool traces_have_other_code(const struct trace *a, const struct trace *b);

typedef bool op_choice(void *context, const struct trace_file *process, const struct traced_op *op);

/* Of a process, only these ops are taken, counted from its first. */
struct abridgement {
    bool used;
    struct range_of_run orders;
    uint64_t agreeing_before;
};

struct selection {
    struct ranges positions;
    size_t only_process; /* 1 + its index; 0 for all */
    op_choice *keeps;    /* or NULL, for all the ops there */
    void *context;
    const struct abridgement *abridgements; /* one for each process, or NULL */
    int inflows_of_rank; /* 1 + a rank, of which all inflows are taken but for its helpers'; or 0 */
};

/* survey_windows.c. The window must not outlive the survey's trace. */
struct trace *survey_window(const struct survey *survey, const struct selection *selection,
                            struct error *error);

/* The last position before `end` at which the process of that index writes to a storage, or UINT64_MAX. */
uint64_t survey_find_write(const struct survey *survey, size_t process, uint64_t storage, uint64_t end);

/* As much of an op as it takes to tell that the other run has the same. */
struct op_key {
    uint64_t fingerprint, site, name;
    bool counts; /* it is there, and is more than evidence */
    bool hashed; /* it has every digest that is due */
    bool spare;  /* if only one run has it, it matters only by what other ops read of it */
    enum op_kind kind;
};

/* Equal for ops that might be paired by their names. */
uint64_t op_name_key(const struct traced_op *op);

/* survey_keys.c: fills in one for each of these ops of a process, counted from its first. False if it cannot,
 * or none has an op. */
bool survey_keys(const struct survey *survey, size_t process, struct range_of_run positions,
                 struct op_key *keys);
