/* The state of a comparison in windows. Private to windows*.c. */
#pragma once

#include "bisect/window.h"
#include "bisect/windows.h"

enum {
    LEAST_ORDERS = 256 /* in a section of a run without steps */
};

/* Where the windows of runs without steps have come to, by positions in each run's one long process. */
struct slide {
    bool used;
    size_t processes[SIDES];
    size_t windows;
    uint64_t starts[SIDES], cores[SIDES], next_starts[SIDES];
    bool last, whole; /* the current window is the last; it reaches the end of both runs */
    bool adrift;      /* it is the last, and both runs go on after its last pair */
    uint64_t spacing; /* an eighth of its pairs */
};

/* The processes that do not train, and were started in one step. */
struct helpers {
    uint64_t step, bytes;
    uint64_t difference;       /* of the fingerprints of the two runs' */
    struct op_counts left_out; /* of all windows */
};

struct scan {
    const struct window_source *source;
    const struct bisect_options *options;
    const struct sectioning *sectioning;
    struct error *error;
    size_t start, end;                       /* the other sections lie outside the steps to compare */
    uint64_t stop;                           /* the position at which those end */
    bool limited;                            /* the last section goes on past it */
    bool *suspect;                           /* for each section: its fingerprints do not settle it */
    struct selection wanted[SIDES];          /* by the current window */
    struct op_counts counts;                 /* of all before its core */
    struct map helpers;                      /* by 1 + their step */
    struct abridgement *abridgements[SIDES]; /* of helpers, or NULL */
    uint64_t *spared_bytes;                  /* by those, in each section */
    bool helpers_cut;                        /* ops that may differ are left out too */
    bool unjoined;                           /* see struct window */
    bool best_adrift;                        /* see struct slide */
    uint64_t rounds_part; /* the first position from which the runs' rounds may not be the same */
    const char *obstacle; /* why only the whole traces will do */
    bool mostly_uncovered[SIDES];
    unsigned parts;
    size_t searches;
    struct map lone; /* see struct window */
    struct course course;
    bool only_counts; /* the answer is known, and no window is shown */
    struct slide slide;

    struct finding *best; /* that of the window with the origin that ranks first, or else of the latest */
    int tier;             /* its tier */
    int unsure_tier;      /* of a difference whose beginning no window showed */
    uint32_t unsure_step;
    uint32_t late_step;      /* the end of the first core after which a claim mattered, or 0 */
    struct finding gathered; /* reasons, warnings and an extra op, from all windows */
};

static inline uint64_t least(uint64_t a, uint64_t b)
{
    return a < b ? a : b;
}

static inline uint64_t most(uint64_t a, uint64_t b)
{
    return a > b ? a : b;
}

/* windows_sections.c */
bool traces_use_mpi(const struct trace *a, const struct trace *b);
void scan_begin(struct scan *scan);
void scan_limit(struct scan *scan, uint32_t step_limit);

/* Counts a section that gets no window. */
void scan_pass(struct scan *scan, size_t section);

bool scan_is_notable(const struct scan *scan, size_t section);

/* How many positions from there on it takes to have an op, on average, or to leave the section. */
uint64_t scan_stride_at(const struct scan *scan, uint64_t position);

/* The memory of both runs, as if each section's were spread evenly. How far so much of it reaches. */
uint64_t scan_bytes_at(const struct scan *scan, uint64_t position);
uint64_t scan_forward(const struct scan *scan, uint64_t from, uint64_t bytes, bool at_least);
uint64_t scan_back(const struct scan *scan, uint64_t from, uint64_t bytes);

/* windows_plan.c: sets `wanted` and the window for a core that begins at `first`, and returns where that
 * ends. */
uint64_t scan_plan(struct scan *scan, uint64_t first, struct window *window);

/* The same for the last steps before `end_step`. */
void scan_plan_ending(struct scan *scan, uint32_t end_step, struct window *window);
void scan_want(struct scan *scan, struct range_of_run range);

/* Where a window begins whose core begins at `first`. */
uint64_t scan_lead(const struct scan *scan, uint64_t first);

/* Without steps, where the processes have ended that end within the first section. */
uint64_t scan_beginning(const struct scan *scan);

/* windows_helpers.c */
void scan_find_helpers(struct scan *scan);
struct helpers *scan_helpers_at(const struct scan *scan, uint64_t step);

/* Returns whether any are long enough. */
bool scan_abridge_helpers(struct scan *scan);
void scan_count_left_out(struct scan *scan, const struct window *window);

/* windows_slide.c: makes a planned window the first that slides; false if there can be none. */
bool slide_begin(struct scan *scan, const struct window *window);

/* Makes the traces end at counterparts, and sets the window's core. */
void slide_cut(struct scan *scan, struct trace *const traces[SIDES], struct window *window);
void slide_on(struct scan *scan, struct window *window);

/* Whether the other processes, which only the first window has, are not the same in both runs. */
bool slide_leaves_differences(const struct scan *scan);

/* windows_skim.c: moves the next window on, past what is plainly the same. */
void slide_skim(struct scan *scan, uint64_t spacing);

/* windows_tally.c */
void scan_gather(struct scan *scan, const struct finding *finding);
void scan_gather_extra(struct scan *scan, enum side side, size_t process, uint64_t position);

/* Adds what lies outside the window to each origin's count of earlier ops, and then the window to the scan's.
 */
void scan_count(struct scan *scan, const struct window *window, struct finding *finding);
void scan_total(struct scan *scan);
