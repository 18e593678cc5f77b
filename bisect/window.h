/* What bisect() does otherwise when its traces are windows of longer ones. It judges only the steps of the
 * core: those before it show where their values come from, and those after it where they go. */
#pragma once

#include "bisect/graph.h"
#include "trace/survey.h"

enum {
    NO_TIER = -1,
    MOST_LOST_WRITES = 4
};

/* A finding's counts, for one section. */
struct op_counts {
    uint64_t ops[SIDES], unmatched[SIDES];
    uint64_t matched, agreeing;
    uint64_t helpers_agreeing; /* the part in processes that do not train, beside one that does */
};

struct window {
    const struct sectioning *sectioning;
    uint32_t first_step, end_step; /* of the core */
    size_t unbroken;               /* the section from which on none is left out; 0 if none is at all */
    bool mostly_uncovered[SIDES];  /* the whole traces are */
    uint64_t all_ops[SIDES];       /* of the whole traces */
    unsigned parts;                /* of a step, which both of those have somewhere */
    struct op_counts *counts;      /* of every section; those of the core must be zero, and are filled in */
    /* Without steps, the core is these orders of one process. NULL if it is all of the window. */
    const struct trace_file *long_processes[SIDES];
    struct order_range orders[SIDES];

    /* Results. A tier is how far the furthest claim that matters gets, or NO_TIER; see origins.c. */
    uint32_t step_limit;
    uint64_t agreeing_in_lead; /* before those orders */
    struct map *lone;          /* if not NULL, gets a bit for each side with unpaired ops of a name */
    int tier, tier_before, tier_after;
    /* Differing inputs whose writers may have been left out. */
    struct lost_write {
        enum side side;
        size_t process;
        uint64_t storage;
    } lost[MOST_LOST_WRITES];
    size_t lost_count; /* may be more than are kept */
};

static inline bool window_holds(const struct window *window, uint32_t step)
{
    return !window || (window->first_step <= step && step < window->end_step);
}

/* These do nothing, and admit every claim, if the graph has no window. */
void window_count(const struct graph *graph);
/* The same for digests of steps, which agree before step `agreed`. */
void window_count_steps(const struct graph *graph, uint32_t agreed, bool diverged);
void window_check_writers(const struct graph *graph, const struct claim *claim);
bool window_admits(const struct graph *graph, const struct claim *claim, uint32_t step, enum reach tier);

/* Of an op of a window. */
size_t window_section(const struct window *window, const struct trace_file *process,
                      const struct traced_op *op);
