/* Watches a CPU generator across a random op, without its lock and without drawing from it. */
#pragma once

#include "probes/pytorch/layout.h"
#include "runtime/probe.h"

struct draw {
    const void *generator; /* NULL if none is being watched */
    uint64_t seed, position;
};

/* Notes the state of the generator in `argument`, or of the default one if that is NULL or None. */
void draw_begin(struct draw *draw, const struct value *argument);

/* The members of a CPU generator that decide what it draws next. */
const void *generator_state(const void *generator, size_t *size);

/* Adds the states before and after to the op, if they differ. */
void draw_end(const struct draw *draw, struct op *op);
