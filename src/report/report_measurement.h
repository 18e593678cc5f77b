/* The parts of a report that come from captured tensors. */
#pragma once

#include "bisect/finding.h"

#include <jansson.h>

/* "float32[512,64]: 212 of 32,768 elements differ, by at most 2 ulp", for a measurement with a tensor. */
const char *describe_measurement(struct arena *arena, const struct origin *origin);

/* How the runs stand against a more exact result; NULL if that was not judged. */
const char *describe_rounding(struct arena *arena, const struct measurement *measurement);

/* The rows `inputs` and `output`, and those that a measurement adds to them. */
void print_operands(struct arena *arena, const struct origin *origin);
void print_plan(const struct plan *plan);

/* null if there is none. */
json_t *json_measurement(struct arena *arena, const struct origin *origin);
json_t *json_plan(const struct plan *plan);
