/* Runs an origin's op alone, on the inputs that it had, and writes a reproducer; see docs/explain.md. */
#pragma once

#include "explain/capture.h"
#include "explain/lab.h"

/* `pair` must come from the lab's own reruns: it names the interpreter to run. Fills in the origin's `solo`,
 * and has its measurement judged against float64. */
void solo_run(struct study *study, const struct captured_pair *pair);

/* solo_tool.c: writes out the Python that does the work. The interpreter then runs the folder. */
bool solo_tool_unpack(struct arena *arena, const char *folder, struct error *error);
