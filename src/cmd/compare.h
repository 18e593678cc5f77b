/* Reading and comparing traces, as several commands do it. */
#pragma once

#include "cmd/options.h"
#include "report/report.h"

struct trace *read_with_progress(const char *path, struct pool *pool, struct error *error);

/* Does nothing if `number` is 0. */
bool take_attempt(struct trace *trace, long number, struct error *error);

static inline bool second_run_resumed(const struct options *options)
{
    return option_given(options, OPTION_RESUMED) || option_given(options, OPTION_RESUMED_AT);
}

/* Starts zeroed. */
struct comparison {
    struct pool pool;
    struct trace *traces[SIDES];
    struct finding *finding;
    const char *hint;       /* for the report's first words, or NULL */
    const char *assumption; /* likewise and for any verdict: that a run resumed, if the user did not say so */
    /* Set by the caller, and kept by comparison_free. */
    struct purpose {
        bool for_experiments; /* which need the origin's steps in memory */
        bool still_running;   /* B does, so that it does less says nothing; no progress is shown */
        bool
            may_have_resumed; /* the user gave two runs, of which one may begin where the other had come to */
        bool is_gate;         /* so a run that seems to have resumed is only said to, and never aligned */
    } purpose;
};

/* Each is DIR or DIR:REGION. Fails if either is no trace, or no whole region of one. Call comparison_free in
 * any case. */
bool comparison_run(struct comparison *comparison, const char *a, const char *b,
                    const struct options *options, struct error *error);

/* Adds to a new finding what captures and the runs' files show. */
void comparison_examine(struct comparison *comparison);

/* Returns the exit status. */
int comparison_report(const struct comparison *comparison, const struct options *options,
                      const struct check_summary *check);
void comparison_free(struct comparison *comparison);
