/* check --until-fail: repeats a command until one run has passed and one has failed, and compares those. */
#pragma once

#include "cmd/compare.h"

struct repetition {
    const struct options *options;
    void *context;
    /* Makes the next run. Returns the directory of its trace, or NULL on failure. */
    const char *(*record)(void *context, struct error *error);
    /* Deletes what the run before the latest has left. */
    void (*forget_previous)(void *context);
};

/* The passing run is A. If there is no such pair, the finding is inconclusive and says why. */
bool until_fail(const struct repetition *repetition, struct comparison *comparison, struct error *error);
