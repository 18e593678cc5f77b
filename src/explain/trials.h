/* Runs with a fix and without it, in turn, until luck is ruled out. */
#pragma once

#include "explain/levers.h"

struct trials {
    const struct study *study;
    long steps;   /* of a run that only has to pass the origin; 0 for all */
    long horizon; /* of one that also looks for what lies behind it */
    /* Each command agrees with its own trace at the origin. A trial is then a run of B, held against run A.
     * Otherwise the commands take turns, and the runs outside the largest group that agrees are the ones that
     * differ: one odd run that served as the reference would make all others seem to. */
    bool repeats;
    struct rerun *firsts[SIDES];
    LIST(struct group {
        struct rerun *first;
        unsigned size;
    })
    groups;
    unsigned runs, differing; /* without a fix */
    double seconds;           /* of the last of those */
    long last_steps;
    const struct rerun *failed; /* the last run of a cure in which the command failed, or NULL */
};

/* What came of a fix. */
struct attempt {
    struct levers levers;
    const struct recipe *recipes[SIDES];
    enum trial_outcome outcome;
    unsigned runs; /* the first, with which the others are compared, is not among them */
    double luck;
    double seconds;             /* of a run as long as those without it */
    struct finding *behind;     /* two of its runs that still diverge, elsewhere; or NULL */
    bool identical;             /* all of its runs were */
    const struct rerun *failed; /* one in which the command failed, or NULL */
};

/* Reruns each command once. Fails unless both reproduce their traces up to the origin. Call trials_end in any
 * case. */
bool trials_begin(struct trials *trials, const struct study *study);
void trials_end(struct trials *trials);

/* Whether the runs differ at the origin again, with a few more tries if need be. */
bool trials_recur(struct trials *trials);

/* A command with two outcomes repeats itself once by chance. Reruns each a few times more, and if one varies
 * after all, clears `repeats`. */
bool trials_repeat_again(struct trials *trials);

struct rerun *trials_run(const struct trials *trials, const struct recipe *recipe, long steps,
                         const char *purpose);
bool trials_add_unfixed(struct trials *trials);

/* At the origin, or so early that it cannot show. */
bool trials_differ(const struct trials *trials, const struct trace *a, const struct trace *b);

/* attempts.c: whether either command differs from itself at the origin, with these levers in force. */
bool trials_one_varies(struct trials *trials, struct levers levers);

/* One quick try: whether the levers remove the origin. `context` is the trials. */
bool trials_cure(void *context, struct levers levers);

/* One quick try: whether run A with those differences of B's parts from run A at the origin. */
bool trials_provoke(void *context, struct levers levers);

struct attempt trials_verify(struct trials *trials, struct levers levers);

/* price.c */
void measure_price(const struct trials *trials, const struct attempt *attempt, struct proof *proof);
