/* Numbers the steps of a run that began from a checkpoint as the original run has them. */
#pragma once

#include "trace/trace.h"

/* Added in memory, with the original's step as its value. */
#define NOTE_RESUMED "extent.resumed"

/* The step of `original` that `resumed` began with, from the weights or arrays of its first recorded step. */
bool resumed_find_step(const struct trace *original, const struct trace *resumed, uint32_t *step,
                       struct error *error);

/* Makes the trace a window that opens at `step`. */
bool resumed_renumber(struct trace *trace, uint32_t step, struct error *error);
