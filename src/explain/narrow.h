/* Gets from traces of little detail to an op, by reruns that record a window of steps in full. */
#pragma once

#include "explain/lab.h"

/* Where the reruns show more than the traces, their comparison takes the place of the lab's finding, and
 * their recipes that of its own. Returns whether the finding now has an op that experiments can study. */
bool narrow(struct lab *lab);

/* Whether the origin lies so far into runs with only digests of steps that no experiment is made unasked. */
bool narrow_is_enough(const struct lab *lab);

/* Every op of those steps, and no other. */
const struct recipe *recipe_with_window(struct arena *arena, const struct recipe *recipe, uint32_t first,
                                        uint32_t last);

/* For runs that count their steps and record nothing. */
const struct recipe *recipe_counting_steps(struct arena *arena, const struct recipe *recipe);
