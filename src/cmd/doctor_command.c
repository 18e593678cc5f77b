/* Says what a trace of the user's own command would hold, and what it would miss. */
#include "cmd/doctor.h"
#include "report/listing.h"
#include "util/text.h"
#include "util/words.h"

#include <string.h>

enum {
    MOST_GAPS_SHOWN = 5
};

static void observe_gaps(struct checkup *checkup, const struct coverage *coverage)
{
    for (size_t i = 0; i < coverage->gaps.count && i < MOST_GAPS_SHOWN; i++)
        observe(checkup, "unhashed", HEALTH_LIMITED, "%s",
                listing_gap(&checkup->arena, &coverage->gaps.items[i]));
    if (coverage->gaps.count > MOST_GAPS_SHOWN)
        observe(checkup, "unhashed", HEALTH_LIMITED, "%s in all",
                words_count(&checkup->arena, coverage->uncovered, "op"));
}

static size_t count_located(const struct trace *trace)
{
    size_t located = 0;
    for (size_t i = 0; i < trace->processes.count; i++)
        for (size_t j = 0; j < trace->processes.items[i].ops.count; j++)
            located += trace->processes.items[i].ops.items[j].info->site->frame_count > 0 ||
                       trace->processes.items[i].ops.items[j].info->site->address_count > 0;
    return located;
}

static void observe_ops(struct checkup *checkup, const struct trace *trace, const struct coverage *coverage)
{
    struct arena *arena = &checkup->arena;
    size_t located = count_located(trace);
    const char *limit = trace_note(trace, "python.sites");
    observe(checkup, "ops", coverage->uncovered < trace->op_count ? HEALTH_OK : HEALTH_FAILED,
            "%s of %s hashed, in %s%s", words_number(arena, trace->op_count - coverage->uncovered),
            words_number(arena, trace->op_count), words_count(arena, trace->processes.count, "process"),
            coverage->ranks > 1 ? arena_format(arena, " on %d ranks", coverage->ranks) : "");
    observe_gaps(checkup, coverage);
    observe(checkup, "source", located && !limit ? HEALTH_OK : HEALTH_LIMITED, "known for %s%s%s",
            words_count(arena, located, "op"), limit ? "; " : "", limit ? limit : "");
    if (coverage->steps > 0)
        observe(checkup, "steps", HEALTH_OK, "optimizer updates are counted");
    else
        observe(checkup, "steps", HEALTH_ABSENT, "no optimizer update was seen, so --steps will not stop it");
}

static void observe_trial(struct checkup *checkup, const struct trial *trial)
{
    const struct trace *trace = trial->trace;
    const char *attached = listing_notes(&checkup->arena, trace, "probe.", NULL);
    const char *unobserved = trace_note(trace, "launch.unobserved");
    struct coverage coverage;
    coverage_measure(trace, &checkup->arena, &coverage);
    if (coverage.steps > 0)
        observe(checkup, "command", HEALTH_OK, "traced up to its first step");
    else
        observe(checkup, "command", trial->succeeded ? HEALTH_OK : HEALTH_FAILED, "%s", trial->ending);
    if (attached)
        observe(checkup, "probes", HEALTH_OK, "%s", attached);
    if (trace->op_count > 0)
        observe_ops(checkup, trace, &coverage);
    observe_audit(checkup, "audit", trace);

    if (trace->processes.count == 0 && !trial->result.failure) {
        observe(checkup, "probes", HEALTH_FAILED, "%s",
                unobserved
                    ? unobserved
                    : "no process of the command called a framework or a numeric library that is observed");
    } else {
        const char *told = arena_format(&checkup->arena, "the command %s", trial->ending);
        for (size_t i = 0; i < coverage.problems.count; i++)
            if (!starts_with(told, coverage.problems.items[i]))
                observe(checkup, "problem", HEALTH_FAILED, "%s", coverage.problems.items[i]);
    }
    coverage_free(&coverage);
}

bool examine_command(struct checkup *checkup, char *const command[], struct error *error)
{
    struct trial trial;
    const struct run_request request = {
        .command = command, .steps = 1, .progress = "tracing up to the first step"};
    if (!trial_run(checkup, request, &trial, error))
        return false;
    observe_trial(checkup, &trial);
    trace_free(trial.trace);
    return true;
}
