#include "cmd/experiments.h"

#include "job/selector.h"

#include <stdio.h>

struct lab_options experiment_options(const struct options *options, const char *directory)
{
    return (struct lab_options){
        .directory = directory,
        .most_runs = option_number(options, OPTION_MAX_RUNS, DEFAULT_MOST_RERUNS),
        .seconds = option_number(options, OPTION_TIMEOUT, 0),
        .budgeted = option_given(options, OPTION_MAX_RUNS) || option_given(options, OPTION_TIMEOUT),
        .consent = option_given(options, OPTION_YES),
        .verbose = option_given(options, OPTION_VERBOSE),
        .reset = options->texts[OPTION_RESET],
        .capture_size = (uint64_t)option_number(options, OPTION_CAPTURE_SIZE, DEFAULT_CAPTURE_SIZE),
        .tolerance = options->tolerance,
    };
}

void experiments_end(struct lab *lab)
{
    int interruption = lab->interruption;
    lab_close(lab);
    if (interruption) {
        fflush(stdout);
        launcher_die(interruption);
    }
}
