/* What can be done to a run from outside: an intervention, or giving it a setting of the other run. */
#pragma once

#include "bisect/facts.h"
#include "explain/lab.h"

struct lever {
    enum {
        LEVER_PIN,
        LEVER_VARIABLE,
        LEVER_CPUS,
        LEVER_PINS,
        LEVER_INPUT,
        LEVER_DIRECTORY,
        LEVER_COMMAND,
        LEVER_AFRESH
    } kind;
    const char *name;                        /* of the pin or the variable */
    const struct intervention *intervention; /* NULL for a difference between the runs */
};

/* In an arena, the likeliest first. */
struct levers {
    const struct lever *items;
    size_t count;
};

struct levers levers_join(struct arena *arena, struct levers a, struct levers b);

static inline struct levers levers_part(struct levers levers, size_t start, size_t end)
{
    return (struct levers){levers.items + start, end - start};
}

/* Differences take the donor's values. Returns `recipe` itself if nothing changes. */
const struct recipe *levers_apply(struct arena *arena, struct levers levers, const struct recipe *recipe,
                                  const struct recipe *donor);

struct levers levers_between_runs(const struct study *study);

/* `repeats` says that each command agrees with itself at the origin. The first `*suspects` are those that the
 * traces point to. */
struct levers levers_that_intervene(const struct study *study, bool repeats, size_t *suspects);

/* What the rules hold against a variable or the CPUs; CAUSE_UNKNOWN for any other difference. */
enum cause_kind lever_cause(struct arena *arena, const struct lever *lever);

/* Of a difference: a variable's name, or a word in angle brackets. */
const char *lever_name(const struct lever *lever);

/* "OMP_NUM_THREADS (1 in A, 2 in B) and the command line". A value is shown only if traces may hold it. */
const char *levers_describe(const struct study *study, struct levers levers);

/* "PYTHONHASHSEED=0 and --pin entropy" */
const char *levers_describe_applied(const struct study *study, struct levers levers);

/* minimal.c: a subset that passes the test, and from which nothing can be left out. The whole must pass, and
 * the empty set must not. Takes a few tests for each lever that is kept. */
struct levers levers_minimize(struct arena *arena, struct levers levers,
                              bool (*passes)(void *context, struct levers levers), void *context);
