/* What `noise` is asked to run: one or two commands, at which seeds, and how often. */
#pragma once

#include "bisect/finding.h"

#define SEED_PLACEHOLDER "{seed}"

struct design {
    int command_count;
    char **commands[SIDES];
    size_t seed_count;
    long *seeds;
    long repeats;
};

/* From "5" (0 to 4), "10-19" or "1,42,1337". */
bool design_seeds(struct design *design, struct arena *arena, const char *text, struct error *error);

/* After design_seeds. A NULL `separator` stands for a "--" that may also be a word of either command. */
bool design_commands(struct design *design, struct arena *arena, char **words, const char *separator,
                     struct error *error);

char **design_command_at(const struct design *design, struct arena *arena, enum side side, size_t seed);

static inline size_t design_runs(const struct design *design)
{
    return (size_t)design->command_count * design->seed_count * (size_t)design->repeats;
}
