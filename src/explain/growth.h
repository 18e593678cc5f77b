/* Gives an origin the sizes that only sketches can tell, from reruns, where its own traces have none. */
#pragma once

#include "explain/lab.h"

/* Whether reruns with sketches should go on to the end: they do where that takes little time. */
bool growth_wants_whole_runs(const struct study *study);

/* Takes them from the lab's reruns of the two recipes, or from two more if the program is short. */
void growth_measure(struct study *study);
