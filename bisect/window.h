/* What bisect() does otherwise when its traces are windows of longer ones. It judges only the steps of the
 * core: those before it show where their values come from, and those after it where they go. */
#pragma once

#include "bisect/graph.h"
#include "trace/survey.h"

enum {
    NO_TIER = -1,
    MOST_LOST_WRITES = 4
};

/* A finding's counts, for a part of the runs. */
struct op_counts {
    uint64_t ops[SIDES], unmatched[SIDES];
    uint64_t matched, agreeing;
    uint64_t timings;          /* MPI calls that were set aside as such */
    uint64_t helpers_agreeing; /* the part in processes that do not train, beside one that does */
};

static inline void op_counts_add(struct op_counts *sum, const struct op_counts *more)
{
    for (int side = 0; side < SIDES; side++) {
        sum->ops[side] += more->ops[side];
        sum->unmatched[side] += more->unmatched[side];
    }
    sum->matched += more->matched;
    sum->agreeing += more->agreeing;
    sum->timings += more->timings;
    sum->helpers_agreeing += more->helpers_agreeing;
}

struct window {
    const struct sectioning *sectioning;
    uint32_t first_step, end_step; /* of the core */
    uint64_t unbroken[SIDES];      /* the position from which on none is left out; 0 if none is at all */
    bool mostly_uncovered[SIDES];  /* the whole traces are */
    uint64_t all_ops[SIDES];       /* of the whole traces */
    unsigned parts;                /* of a step, which both of those have somewhere */
    /* Without steps, the core is these positions. Its end is that of one process, if one is given. */
    struct range_of_run core[SIDES];
    const struct trace_file *long_processes[SIDES];

    /* Results. A tier is how far the furthest claim that matters gets, or NO_TIER; see origins.c. */
    uint32_t step_limit;
    struct op_counts counts;   /* of the core */
    uint64_t agreeing_in_lead; /* before it, and not in helpers */
    struct map *lone;          /* if not NULL, gets a bit for each side with unpaired ops of a name */
    struct course *course;     /* gets the core's states, if an overview is asked for */
    int tier, tier_before, tier_after;
    bool unjoined;           /* a claim is about values that came from no op in the window, as a batch may */
    bool needs_all_messages; /* some were set aside by a rule that looks at the whole run */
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

void window_note_lone(struct map *lone, uint64_t name, enum side side);

bool window_has_in_core(const struct window *window, const struct event *event);

/* Its place in its process, by which the ranks' claims are ranked. */
uint64_t window_place(const struct window *window, const struct event *event);
uint64_t window_position(const struct window *window, const struct event *event);
