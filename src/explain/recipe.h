/* All that it takes to run a command again. A recipe is never changed: each function makes a new one. */
#pragma once

#include "trace/trace.h"

struct recipe {
    const char *id;           /* in job/recipes.h, of the launch that it descends from; or NULL */
    char *const *command;     /* may hold {run} */
    char *const *environment; /* without the variables that attach the library */
    const char *directory;
    const char *input; /* the file that was its standard input, or NULL */
    long steps;
    const char *replay, *pins; /* or NULL */
    int cpus;                  /* how many it may use; 0 for all that we may */
    bool afresh;               /* it is to find nothing that either traced run made */
    bool piped;                /* its standard input was a pipe */
    double seconds;            /* that the traced run took; 0 if unknown */
};

/* The recipe that this user's launch of the trace left on this machine. Nothing of it comes from the trace.
 */
const struct recipe *recipe_load(struct arena *arena, const struct trace *trace, struct error *error);

/* The recipe for a command, here and now. */
const struct recipe *recipe_here(struct arena *arena, char *const *command);

/* NULL if it is not set. */
const char *recipe_variable(const struct recipe *recipe, const char *name);

/* A NULL `value` unsets it. */
const struct recipe *recipe_with_variable(struct arena *arena, const struct recipe *recipe, const char *name,
                                          const char *value);

/* See job/pins.h. */
const struct recipe *recipe_with_pin(struct arena *arena, const struct recipe *recipe, const char *pin);

struct recipe *recipe_copy(struct arena *arena, const struct recipe *recipe);

/* Quoted for a shell. */
const char *recipe_command(struct arena *arena, const struct recipe *recipe);
