/* Compares traces that are too large to hold, where that can be done. */
#pragma once

#include "cmd/compare.h"

/* As comparison_run, which it calls for traces that fit. The finding's traces may be windows, which are of no
 * use for experiments. */
bool comparison_stream(struct comparison *comparison, const char *a, const char *b,
                       const struct options *options, struct error *error);
