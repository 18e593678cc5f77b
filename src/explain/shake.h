/* Varies what another machine would, to see whether a program that repeats here would repeat there. */
#pragma once

#include "explain/lab.h"

/* Does nothing unless the lab's runs are identical. If a factor matters, the lab's finding becomes the
 * comparison with the run in which it was varied. */
void shake(struct lab *lab);
