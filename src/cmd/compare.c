#include "cmd/compare.h"

#include "bisect/by_name.h"
#include "cmd/operand.h"
#include "cmd/resuming.h"
#include "explain/guard.h"
#include "explain/measure.h"
#include "lines/lines.h"
#include "report/page.h"
#include "report/terminal.h"
#include "trace/attempts.h"

#include <sys/stat.h>

static void show_reading(void *path, uint64_t done, uint64_t total)
{
    progress_show("reading %s: %.0f%%", (const char *)path, total ? 100.0 * (double)done / (double)total : 0);
}

static struct trace *read_whole(const char *path, struct pool *pool, bool quiet, struct error *error)
{
    struct trace *trace =
        trace_read(path, pool, quiet ? NULL : &(struct read_progress){show_reading, (void *)path}, error);
    if (trace)
        lines_apply(trace);
    progress_clear();
    return trace;
}

struct trace *read_with_progress(const char *path, struct pool *pool, struct error *error)
{
    return read_whole(path, pool, false, error);
}

bool take_attempt(struct trace *trace, long number, struct error *error)
{
    size_t before = trace->attempt;
    if (number && !attempts_take(trace, number, error))
        return false;
    if (trace->attempt != before)
        lines_apply(trace);
    return true;
}

/* Two regions of one trace are cut from one reading of it. */
static bool same_directory(const char *a, const char *b)
{
    struct stat left, right;
    if (strcmp(a, b) == 0)
        return true;
    return stat(a, &left) == 0 && stat(b, &right) == 0 && left.st_dev == right.st_dev &&
           left.st_ino == right.st_ino;
}

static struct finding *compare(const struct trace *const traces[SIDES],
                               const struct named_region *const regions[SIDES], const struct options *options,
                               bool still_running)
{
    const struct bisect_options settings = {options->tolerance, still_running ? NULL : progress_stage,
                                            option_given(options, OPTION_HTML), still_running,
                                            .steps = (uint32_t)option_number(options, OPTION_FIRST_STEPS, 0)};
    if (regions[SIDE_A] || regions[SIDE_B])
        return bisect_regions(traces, regions, &settings);
    if (traces_pair_by_name(traces))
        return bisect_by_name(traces, &settings);
    if (option_given(options, OPTION_UNTIL_FAIL))
        return bisect_outcomes(traces, &settings);
    return bisect(traces[SIDE_A], traces[SIDE_B], &settings);
}

/* It may be one that never trains, or one that was slow to begin. */
static void tell_of_untrained_rank(struct finding *finding, enum side side)
{
    const struct trace *trace = finding->traces[side];
    bool trained = false, cut = false;
    if (!trace_stopped_at_steps(trace))
        return;
    for (size_t i = 0; i < trace->processes.count; i++) {
        const struct trace_file *process = &trace->processes.items[i];
        trained |= process->state.progress > 0;
        cut |= process->state.ending != ENDING_EXIT && process->state.ending != ENDING_EXEC;
        if (i + 1 < trace->processes.count && process[1].rank == process->rank)
            continue;
        if (cut && !trained) {
            LIST_ADD(finding->explanation.cautions,
                     arena_format(&finding->arena,
                                  "rank %d of %s had made no step when --steps ended the job, so it counts "
                                  "only as far as it came",
                                  process->rank, side_name(side)));
            return;
        }
        trained = cut = false;
    }
}

void comparison_examine(struct comparison *comparison)
{
    enum side side;
    if (comparison->purpose.still_running)
        return;
    measure_finding(comparison->finding);
    tell_of_untrained_rank(comparison->finding, SIDE_A);
    tell_of_untrained_rank(comparison->finding, SIDE_B);
    if (comparison->assumption ||
        (!finding_resumed(comparison->finding, &side) && comparison->finding->verdict != VERDICT_IDENTICAL))
        crossing_find(comparison->finding);
    comparison->finding->explanation.resumption_assumed = comparison->assumption;
    if (comparison->assumption)
        LIST_ADD(comparison->finding->explanation.first_words, comparison->assumption);
    if (comparison->hint && comparison->finding->verdict != VERDICT_IDENTICAL)
        LIST_ADD(comparison->finding->explanation.first_words, comparison->hint);
}

bool comparison_run(struct comparison *comparison, const char *a, const char *b,
                    const struct options *options, struct error *error)
{
    const struct trace_operand operands[] = {operand_split(&comparison->pool, a),
                                             operand_split(&comparison->pool, b)};
    const struct trace *traces[SIDES];
    const struct named_region *regions[SIDES] = {0};
    bool one_trace =
        operands[SIDE_B].region && same_directory(operands[SIDE_A].directory, operands[SIDE_B].directory);
    for (int side = 0; side < SIDES; side++) {
        if (side == SIDE_A || !one_trace)
            comparison->traces[side] = read_whole(operands[side].directory, &comparison->pool,
                                                  comparison->purpose.still_running, error);
        traces[side] = comparison->traces[one_trace ? SIDE_A : side];
        if (!traces[side] || (comparison->traces[side] &&
                              !take_attempt(comparison->traces[side], options->attempts[side], error)))
            return false;
    }
    for (int side = 0; side < SIDES; side++) {
        /* A whole trace that has the other operand's region stands for that region. */
        const char *name = operands[side].region, *other = operands[!side].region;
        name = !name && other && named_region_called(traces[side], other) ? other : name;
        if (name && !(regions[side] = operand_region(traces[side], name, error)))
            return false;
    }
    bool whole = !regions[SIDE_A] && !regions[SIDE_B] && !traces_pair_by_name(traces);
    if (!whole && second_run_resumed(options))
        return FAIL(error, "only whole runs can be compared as resumed, and not named regions or tests");
    if (whole && !resuming_align(comparison, options, error))
        return false;
    comparison->finding = compare(traces, regions, options, comparison->purpose.still_running);
    comparison_examine(comparison);
    progress_clear();
    return true;
}

int comparison_report(const struct comparison *comparison, const struct options *options,
                      const struct check_summary *check)
{
    static const int statuses[] = {[VERDICT_IDENTICAL] = EXIT_IDENTICAL,
                                   [VERDICT_DIVERGED] = EXIT_DIVERGED,
                                   [VERDICT_INCONCLUSIVE] = EXIT_TROUBLE};
    (option_given(options, OPTION_JSON) ? report_print_json : report_print_text)(comparison->finding, check);
    struct error error;
    if (option_given(options, OPTION_HTML) &&
        !page_write(options->texts[OPTION_HTML], comparison->finding, check, &error)) {
        print_message("%s", error.message);
        return EXIT_TROUBLE;
    }
    return statuses[comparison->finding->verdict];
}

void comparison_free(struct comparison *comparison)
{
    finding_free(comparison->finding);
    for (int side = 0; side < SIDES; side++)
        trace_free(comparison->traces[side]);
    pool_free(&comparison->pool);
    *comparison = (struct comparison){.purpose = comparison->purpose};
}
