/* The options that say how much of a run to record. */
#pragma once

#include "cmd/options.h"

#define DETAIL_OPTIONS (TAKES(OPTION_DETAIL) | TAKES(OPTION_EVERY))
#define WINDOW_OPTIONS                                                                            \
    (TAKES(OPTION_WINDOW) | TAKES(OPTION_RANKS) | TAKES(OPTION_ONLY_OPS) | TAKES(OPTION_LAYERS) | \
     TAKES(OPTION_MAX_SIZE))

/* Checks them, and puts them in the environment, from which the command and its recipe get them. */
bool recording_begin(const struct options *options, struct error *error);
