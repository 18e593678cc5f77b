/* What reruns and replays have shown about an origin. src/explain/ fills these in; each starts zeroed, which
 * stands for "not tried". */
#pragma once

#include "bisect/measurement.h"
#include "bisect/shake.h"
#include "bisect/solo.h"

enum trial_outcome {
    FIX_UNTRIED,
    FIX_VERIFIED,
    FIX_FAILED,
    FIX_UNDECIDED
};

struct proof {
    bool confirmed; /* the cause */
    enum trial_outcome fix;
    const char *applied; /* what was done from outside, as a user would do it */
    const char *result;  /* a clause on the runs with it and without; or why there were none */
    unsigned fixed_runs, fixed_agreeing, unfixed_runs, unfixed_differing;
    double luck;     /* the chance of such runs if the fix did nothing */
    double slowdown; /* untraced; 0 if it was not measured */
    double slowdown_low, slowdown_high;
    const char *expected; /* where there is no fix: the difference to expect */
    bool behind;          /* it shows only once the origins before it are fixed */
};

struct explanation {
    bool attempted;
    struct shake shake;
    unsigned reruns;
    LIST(const char *) first_words; /* what the user must know before the finding */
    LIST(const char *) cautions;
    LIST(const char *) changes; /* all that it takes, in the order found */
    const char *command;        /* with all of them applied from outside, or NULL */
    bool repeatable;            /* with them, the runs were identical */
};
