/* One sample alone, against the same sample in a batch. */
#pragma once

#include "bisect/graph.h"

/* Whether, of two named regions, one works on some rows of what the other does. */
bool samples_present(const struct graph *graph);

/* If so, two operands of different sizes are equal if one has the other's rows. */
void samples_refine(const struct graph *graph, struct aspect *aspect);
