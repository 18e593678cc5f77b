/* Shows what `noise` measured. */
#pragma once

#include "noise/design.h"
#include "noise/statistics.h"

struct noise_report {
    const struct design *design;
    const struct noise *noise;
    const char *commands[SIDES];
    const struct explanation *explanation; /* for the lab's cautions */
    const char *stopped;                   /* why some runs were not made, or NULL */
    const char *directory;                 /* where the runs' output was kept, or NULL */
};

void noise_print_text(const struct noise_report *report);
void noise_print_json(const struct noise_report *report);

/* Runs of all commands together that `noise->needed` comes to. */
static inline size_t noise_runs_needed(const struct noise_report *report)
{
    return SIDES * report->noise->needed *
           (report->design->seed_count > 1 ? (size_t)report->design->repeats : 1);
}
