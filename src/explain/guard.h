/* Runs a command so that it does no harm: under a journal, with {run} filled in, after --reset, and with
 * experiment trackers offline. docs/reruns.md has the rules. */
#pragma once

#include "bisect/finding.h"
#include "explain/footprint.h"
#include "launcher/launcher.h"

#define RUN_PLACEHOLDER "{run}"

enum guard_policy {
    GUARD_WATCH,    /* only record what it does to files, and leave trackers alone */
    GUARD_KEEP_NEW, /* undo it wholly if it changes a file from before guard_open; else leave what it made */
    GUARD_UNDO      /* undo it wholly */
};

struct guard {
    struct arena arena;
    char journals[PATH_MAX];
    const char *workspace, *reset;
    struct map made;              /* by path: what its runs have made and left */
    LIST(const char *) set_aside; /* paths, in order, that the next run is not to find */
    bool repeats_first;           /* the next run is to find what one more before it leaves */
    long first_steps;             /* of that one; 0 for all */
    bool halted;                  /* it is no use to try another run */
    bool holds_originals;         /* a file could not be put back, and may be kept in the workspace */
    /* Of the last run that GUARD_KEEP_NEW undid. */
    const char *undone_files, *undone_output;
    const char *trackers; /* those that a run used, with what was set for them; or NULL */
};

/* Also puts back what a killed ndbisect left. `workspace` exists, or is NULL if every run is GUARD_WATCH.
 * `reset` may be NULL. */
__attribute__((returns_nonnull)) struct guard *guard_open(const char *workspace, const char *reset);
void guard_close(struct guard *guard);

/* In place of launcher_run. It fails too if --reset does, or a file could not be kept or put back. */
enum run_failure guard_run(struct guard *guard, enum guard_policy policy, const struct run_request *request,
                           struct run_result *result, struct error *error);

/* Tells the report what was undone, and which trackers were offline. */
void guard_report(const struct guard *guard, struct finding *finding);

/* placeholder.c. `value` is made if it is needed and still empty. */
const char *placeholder_fill(struct arena *arena, const char *text, char value[RUN_VALUE_SIZE]);

/* trackers.c: "NAME=VALUE" entries, or a bare NAME to unset; ends with NULL. */
const char *const *trackers_offline(struct arena *arena, const char *workspace);

/* NULL unless the environment or the run's imports show any. */
const char *trackers_used(struct arena *arena, const struct footprint *footprint);

/* crossing.c: if one run read what the other wrote, says so first, and blames that where it can be the cause.
 */
void crossing_find(struct finding *finding);
