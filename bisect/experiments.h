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
    bool confirmed;        /* the cause */
    const char **settings; /* the fewest differences that make the runs diverge; ends with NULL, or is NULL */

    enum trial_outcome fix;
    const char *applied; /* what was done from outside; NULL if there were no runs with it */
    unsigned fixed_runs, unfixed_runs, unfixed_differing, unfixed_results;
    double luck;    /* the chance of such runs if the fix did nothing */
    bool against_a; /* they are runs of B, each held against A; otherwise against one another */
    bool identical; /* those with the fix were, and not only at this origin */
    const char *failures;
    const char *expected; /* where there is no fix: the difference to expect */

    double slowdown; /* 0 if it was not measured */
    double slowdown_low, slowdown_high;
    double seconds; /* of a run without the fix */
    bool timed_traced;

    bool studied;
    bool behind;   /* it shows only once the origins before it are fixed */
    bool vanished; /* it goes with the fix of one before it */
};

struct explanation {
    struct shake shake;
    unsigned reruns;
    LIST(const char *) first_words; /* what the user must know before the finding */
    bool resumption_assumed;        /* a run was aligned as resumed, though the user did not say so */
    bool shares_files;              /* one run read what the other made, and that is not why they differ */
    const char *undone;             /* the files for whose sake `check` undid its runs, or NULL */
    const char *output;             /* the folder with what the last such run wrote, or NULL */
    const char *trackers;           /* those that were put offline, or NULL */
    LIST(const char *) cautions;
    LIST(const char *) changes; /* all that it takes, in the order found */
    const char *command;        /* with all of them applied from outside, or NULL */
    bool repeatable;            /* with them, the runs were identical */
    bool still_diverges;        /* with them, and were not merely inconclusive */
};
