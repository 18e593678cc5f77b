/* What the commands that rerun a program have in common. */
#pragma once

#include "cmd/options.h"
#include "explain/lab.h"

#define RERUN_OPTIONS                                                                           \
    (TAKES(OPTION_YES) | TAKES(OPTION_RESET) | TAKES(OPTION_MAX_RUNS) | TAKES(OPTION_TIMEOUT) | \
     TAKES(OPTION_VERBOSE))

struct lab_options experiment_options(const struct options *options, const char *directory);

/* Closes the lab, once its finding is reported. If it was interrupted, this process then ends by that signal.
 */
void experiments_end(struct lab *lab);
