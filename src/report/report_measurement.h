/* The parts of a report that come from captured tensors. */
#pragma once

#include "bisect/finding.h"

#include <jansson.h>

/* The rows `inputs` and `output`, and those that a measurement adds to them. */
void print_operands(struct arena *arena, const struct origin *origin);
void print_plan(const struct plan *plan);

/* null if there is none. */
json_t *json_measurement(struct arena *arena, const struct origin *origin);
json_t *json_plan(const struct plan *plan);
