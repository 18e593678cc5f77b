/* The circumstances that `check --shake` varies: a row for each. */
#pragma once

#include "explain/lab.h"

struct variation {
    const struct recipe *recipe; /* NULL to skip it */
    const char *text;            /* "with 3 threads" */
    bool may_race;               /* it has threads that the plain run may lack */
};

struct factor {
    const char *name, *label;
    enum cause_kind cause;
    int variation_count;
    struct variation (*vary)(struct arena *arena, const struct recipe *recipe, const struct trace *plain,
                             int index);
    /* What a trace shows of it; NULL if nothing. A variation took effect only if this changed. */
    const char *(*observe)(struct arena *arena, const struct trace *trace);
    const char *pin;    /* that holds it, or NULL */
    const char *unseen; /* why there may be nothing to observe */
    const char *fix;    /* or NULL for `remedy` */
    int remedy;
    unsigned entries; /* a bit for each entry_kind that can point to the line at fault */
};

/* The hash seed is first, since it may differ from run to run by itself. */
extern const struct factor factors[SHAKE_FACTORS];
