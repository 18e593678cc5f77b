/* Compares and shows traces that are too large to hold, where that can be done. */
#pragma once

#include "cmd/compare.h"

/* In bytes, for traces that are only to be read; NDBISECT_DIFF_MEMORY. */
bool streaming_limit(double *limit, struct error *error);

/* As comparison_run, which it calls for traces that fit. The finding's traces may be windows. */
bool comparison_stream(struct comparison *comparison, const char *a, const char *b,
                       const struct options *options, struct error *error);
