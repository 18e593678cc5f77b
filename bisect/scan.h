/* The state of a comparison in windows. Private to windows*.c. */
#pragma once

#include "bisect/window.h"
#include "bisect/windows.h"

/* Where the windows of runs without steps have come to, by the orders of each run's one long process. */
struct slide {
    bool used;
    size_t processes[SIDES];
    size_t windows;
    uint64_t starts[SIDES], cores[SIDES], next_starts[SIDES];
    bool last, whole;  /* the current window is the last; it reaches the end of both runs */
    uint64_t agreeing; /* before its core */
    struct map lone;   /* see struct window */
};

struct scan {
    const struct window_source *source;
    const struct bisect_options *options;
    const struct sectioning *sectioning;
    struct error *error;
    size_t end;               /* the sections from here on lie past the steps to compare */
    bool *suspect;            /* for each section: its fingerprints do not settle it */
    bool *wanted;             /* the sections of the current window */
    struct op_counts *counts; /* for each section */
    bool mostly_uncovered[SIDES];
    size_t searches;
    struct slide slide;

    struct finding *best; /* that of the window with the origin that ranks first, or else of the latest */
    int tier;             /* its tier */
    int unsure_tier;      /* of a difference whose beginning no window showed */
    uint32_t unsure_step;
    uint32_t late_step;      /* the end of the first core after which a claim mattered, or 0 */
    struct finding gathered; /* reasons, warnings and an extra op, from all windows */
};

/* windows_plan.c */
void scan_begin(struct scan *scan);
void scan_limit(struct scan *scan, uint32_t step_limit);
uint32_t scan_step(const struct scan *scan, size_t section);

/* Sets `wanted` and the window for a core that begins at `first`, and returns where that ends. */
size_t scan_plan(struct scan *scan, size_t first, struct window *window);

/* The same for the last steps before `end_step`. */
void scan_plan_ending(struct scan *scan, uint32_t end_step, struct window *window);

/* Whether all from that section on is more than a window should hold. */
bool scan_is_long_from(const struct scan *scan, size_t first);

/* windows_slide.c. The first window begins at a section up to which the runs agree; false if there can be
 * none. */
bool slide_begin(struct scan *scan, size_t first);
void slide_want(struct scan *scan, enum side side, bool *wanted);

/* Makes the traces end at counterparts, and sets the window's orders. */
void slide_cut(struct scan *scan, struct trace *const traces[SIDES], struct window *window);
void slide_on(struct scan *scan, const struct window *window);

/* windows_tally.c */
void scan_gather(struct scan *scan, const struct finding *finding);
uint64_t scan_agreeing_outside(const struct scan *scan, const struct origin *origin);
void scan_total(struct scan *scan);
