#include "cmd/until_fail.h"

#include "job/variables.h"
#include "trace/named_regions.h"
#include "util/hash.h"
#include "util/words.h"

/* A suite may have tests that always fail, beside the one that does at times. */
struct failures {
    size_t count;
    uint64_t names;
};

static bool count_failures(const char *directory, struct failures *failures, struct error *error)
{
    struct pool pool = {0};
    struct trace *trace = trace_read_part(directory, &pool, READ_NOTES, error);
    *failures = (struct failures){0};
    for (size_t i = 0; trace && i < trace->launches.count; i++) {
        const struct file_state *state = &trace->launches.items[i].state;
        failures->count |=
            state->ending != ENDING_STEPS && (state->ending != ENDING_EXIT || state->status != 0);
    }
    for (size_t i = 0; trace && i < trace->regions->all.count; i++) {
        const struct named_region *region = &trace->regions->all.items[i];
        if (!region->open && named_region_failed(&trace->arena, region)) {
            failures->count++;
            failures->names += hash_text(0, region->name);
        }
    }
    bool read = trace != NULL;
    trace_free(trace);
    pool_free(&pool);
    return read;
}

static bool give_up(struct comparison *comparison, const char *const paths[SIDES], struct failures failures,
                    long runs, struct error *error)
{
    struct finding *finding = comparison->finding = allocate(1, sizeof *finding);
    for (int side = 0; side < SIDES; side++) {
        finding->traces[side] = comparison->traces[side] =
            read_with_progress(paths[side], &comparison->pool, error);
        if (!finding->traces[side])
            return false;
        trace_extent(finding->traces[side], &finding->extent);
        finding->ops[side] = finding->traces[side]->op_count;
        finding->commands[side] = "";
    }
    finding->verdict = VERDICT_INCONCLUSIVE;
    finding_doubt(finding, "the command never %s in %s, so there is no %s run to compare: %s",
                  failures.count ? "passed" : "failed", words_count(&finding->arena, (uint64_t)runs, "run"),
                  failures.count ? "passing" : "failing",
                  failures.count
                      ? "if a test fails only in its suite, trace it alone too, and `diff` the traces"
                      : "raise --until-fail, or `diff` the first and the last, which are kept");
    return true;
}

bool until_fail(const struct repetition *repetition, struct comparison *comparison, struct error *error)
{
    long most = option_number(repetition->options, OPTION_UNTIL_FAIL, 0);
    struct failures first, latest;
    setenv(VARIABLE_LAST_INFLOWS, "1", true);
    const char *paths[SIDES] = {repetition->record(repetition->context, error)};
    if (!paths[SIDE_A] || !count_failures(paths[SIDE_A], &first, error))
        return false;
    for (long runs = 2;; runs++) {
        paths[SIDE_B] = repetition->record(repetition->context, error);
        if (!paths[SIDE_B] || !count_failures(paths[SIDE_B], &latest, error))
            return false;
        if (runs > 2)
            repetition->forget_previous(repetition->context);
        if (latest.count != first.count || latest.names != first.names)
            break;
        if (runs == most)
            return give_up(comparison, paths, first, runs, error);
    }
    bool swap = first.count > latest.count;
    return comparison_run(comparison, paths[swap], paths[!swap], repetition->options, error);
}
