/* How much of a run its trace shows, and what it is known to miss. */
#pragma once

#include "trace/extent.h"
#include "trace/trace.h"

struct gap {
    const char *op, *reason;
    size_t count;
};

struct coverage {
    uint32_t steps;       /* the most that any process finished */
    uint32_t finished;    /* the steps that every rank finished, and that are on file */
    bool cut_off, flawed; /* a problem is with how it ended; with anything else */
    struct extent extent;
    uint32_t full_step; /* the first in which a file reached --max-size, or UINT32_MAX */
    int ranks;
    size_t uncovered;
    LIST(struct gap) gaps;
    /* Each is a sentence without its full stop, and rules out the verdict "identical". */
    LIST(const char *) problems;
};

void coverage_measure(const struct trace *trace, struct arena *arena, struct coverage *coverage);

/* With `steps`, of only the first so many: how a run ended after those is no problem. */
void coverage_measure_steps(const struct trace *trace, uint32_t steps, struct arena *arena,
                            struct coverage *coverage);
void coverage_free(struct coverage *coverage);

bool op_uncovered(const struct traced_op *op);

/* extent_notes.c. Returns a problem, or NULL. */
const char *trace_extent(const struct trace *trace, struct extent *extent);

/* "--detail step --every 10" */
const char *describe_extent_options(struct arena *arena, const struct extent *extent);

/* progress.c */
uint32_t process_steps(const struct trace_file *process);
bool ended_well(const struct file_state *state);
uint32_t trace_finished_steps(const struct trace *trace);

/* Whether a process reached `--steps`. */
bool trace_stopped_at_steps(const struct trace *trace);
