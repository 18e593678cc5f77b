/* `trace --against`: compares a run with an earlier trace while it goes on. */
#pragma once

#include "cmd/compare.h"
#include "launcher/launcher.h"

/* Starts zeroed; call against_free in any case. */
struct against {
    struct comparison comparison; /* of the earlier trace, as A, with this run */
    const char *directory;
    bool temporary; /* it is removed if the runs are identical */
    double next_look;
    bool suspected, stopped;
    uint32_t steps; /* that were compared when it was stopped */
};

/* Reads the earlier trace. Where nothing else is asked for, the run is recorded as that was, and as far. */
bool against_begin(struct against *against, struct options *options, struct error *error);

/* Once the options are in the environment: fails if they rule out a comparison, before the run is wasted. */
bool against_can_compare(const struct against *against, struct error *error);

/* For a run_request's `should_stop`. */
bool against_has_diverged(void *against);

/* Reports on standard error, captures the origin, and returns the exit status. */
int against_conclude(struct against *against, const struct options *options);
void against_free(struct against *against);
