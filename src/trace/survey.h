/* A trace that is too large to hold. One pass keeps a few numbers for each section of it, and any sections
 * can then be read as a trace of their own, which is called a window. */
#pragma once

#include "trace/trace.h"

/* How ops are dealt to sections: by their step, or in a run without steps by their order in the process. */
struct sectioning {
    bool by_order;
    uint64_t length; /* in steps or ops */
    size_t count;    /* the last takes all that comes later */
};

/* Over all processes. */
struct section {
    /* Of names, forms and digests, and the order of what is handed to the program; not of source lines,
     * addresses, threads or the order of other ops. */
    uint64_t fingerprint;
    uint64_t helper_fingerprint; /* the part of processes that do not train, beside one that does */
    uint64_t bytes;              /* of memory, roughly, to compare its ops */
    uint64_t ops, hashed;        /* the latter have every digest that is due */
    uint64_t helper_hashed;
    uint64_t uncovered;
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

struct order_range {
    uint64_t first, end;
};

struct survey {
    struct trace *trace; /* as READ_NOTES gives it; not owned */
    struct sectioning sectioning;
    const struct shared_sites *shared; /* or NULL */
    uint32_t steps;                    /* after so many, nothing is read or checked; 0 for all */
    bool of_steps;                     /* the trace holds digests of steps, of which none is extra */
    struct section *sections;
    struct surveyed_file *files;     /* one for each process */
    const char *gap_op, *gap_reason; /* of an uncovered op, or NULL */
};

static inline size_t section_at(const struct sectioning *sectioning, uint64_t position)
{
    uint64_t index = sectioning->length == 1 ? position : position / sectioning->length;
    return index < sectioning->count ? (size_t)index : sectioning->count - 1;
}

/* The memory that comparing the whole of a trace takes, roughly. Any depth but READ_LAUNCHES will do. */
uint64_t trace_weight(const struct trace *trace);

/* Fills in surveys that have their trace and sectioning, a file at a time on each core. What it finds damaged
 * is noted in the traces. Call survey_free in any case. */
bool surveys_take(struct survey *surveys, size_t count, const struct read_progress *progress,
                  struct error *error);
void survey_free(struct survey *survey);

struct order_range survey_orders(const struct survey *survey, size_t process);

/* The op is valid only during the call. */
typedef bool op_visitor(void *context, const struct traced_op *op);

/* survey_walk.c, for traces with only their notes. The ops of each thread come in order, until `visit`
 * returns false. */
void trace_walk(const struct trace *trace, size_t process, op_visitor *visit, void *context);
void shared_sites_find(struct shared_sites *shared, const struct trace *a, const struct trace *b);
bool traces_have_other_code(const struct trace *a, const struct trace *b);

/* survey_windows.c: `wanted` has a flag for each section. The window must not outlive the survey's trace. */
struct trace *survey_window(const struct survey *survey, const bool *wanted, struct error *error);

/* The same, with only the ops that `keeps` returns true for. */
typedef bool op_choice(void *context, const struct trace_file *process, const struct traced_op *op);
struct trace *survey_selection(const struct survey *survey, const bool *wanted, op_choice *keeps,
                               void *context, struct error *error);

/* The last section before `end` in which the process of that index writes to a storage, or SIZE_MAX. */
size_t survey_find_write(const struct survey *survey, size_t process, uint64_t storage, size_t end);
