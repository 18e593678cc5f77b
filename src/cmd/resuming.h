/* Finds out whether one of two runs began from a checkpoint of the other, and numbers its steps anew. */
#pragma once

#include "cmd/compare.h"

/* The traces may have only their notes. Fails if the user said that a run resumed, and no step fits. */
bool resuming_align(struct comparison *comparison, const struct options *options, struct error *error);
