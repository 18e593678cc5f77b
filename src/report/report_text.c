/* A finding as text that fits one screen: the first origin in full, the others a line each. */
#include "bisect/settings.h"
#include "report/jobs.h"
#include "report/report.h"
#include "report/report_measurement.h"
#include "report/report_shake.h"
#include "report/streaming.h"
#include "report/terminal.h"
#include "trace/describe.h"
#include "util/text.h"
#include "util/words.h"

#include <string.h>

enum {
    MOST_OTHERS = 4,
    MOST_REASONS = 5,
    MOST_DIFFERENCES = 4
};

static void print_headline(enum style style, const char *text)
{
    print_text(stdout, style, text);
    fputs("\n\n", stdout);
}

static const char *describe_when_and_where(struct arena *arena, const struct finding *finding,
                                           const struct origin *origin)
{
    return arena_format(arena, "%s%s",
                        origin->region               ? arena_format(arena, "%s, ", origin->region)
                        : finding_has_steps(finding) ? arena_format(arena, "step %u, ", origin->at.step)
                                                     : "",
                        describe_place(arena, &origin->at));
}

static void print_studied(struct arena *arena, const struct finding *finding)
{
    for (size_t i = 1; i < finding->origins.count && finding->origins.items[i].proof.studied; i++) {
        const struct origin *origin = &finding->origins.items[i];
        putchar('\n');
        print_row(stdout, "then", STYLE_BOLD, describe_when_and_where(arena, finding, origin));
        /* The list of changes has those that are verified. */
        print_cause(arena, origin, origin->proof.fix != FIX_VERIFIED);
    }
}

static void print_others(struct arena *arena, const struct finding *finding)
{
    size_t shown = 0, hidden = finding->origins_left_out;
    for (size_t i = 1; i < finding->origins.count; i++) {
        const struct origin *origin = &finding->origins.items[i];
        if (origin->proof.studied || origin->proof.vanished ||
            (origin->split && origin->at.step == finding->sharding.step))
            continue;
        if (shown == MOST_OTHERS) {
            hidden++;
            continue;
        }
        if (shown == 0)
            putchar('\n');
        print_row(stdout, shown++ ? "" : "also", STYLE_PLAIN,
                  arena_format(arena, "%s: %s%s", describe_when_and_where(arena, finding, origin),
                               cause_name(origin->cause),
                               origin->spread.reach < REACH_RESULT && !origin->spread.may_go_further
                                   ? "; it does not reach the result"
                                   : ""));
    }
    if (shown > 0 && hidden > 0)
        print_row(stdout, "", STYLE_PLAIN,
                  arena_format(arena, "and %s", words_count(arena, hidden, "more origin")));
}

static void print_divergence(struct arena *arena, const struct finding *finding)
{
    const struct origin *first = finding->origins.items;
    bool tolerant = finding->tolerance > 0;
    const char *shaken = shake_headline(arena, finding);
    print_headline(
        STYLE_BAD,
        shaken ? shaken
               : arena_format(arena, "%s diverge%s%s, after %s%s.",
                              finding->by_name.all ? "The runs" : describe_compared(finding),
                              tolerant ? arena_format(arena, " by more than %g", finding->tolerance) : "",
                              finding_has_steps(finding) ? arena_format(arena, " at step %u", first->at.step)
                                                         : "",
                              words_count(arena, first->agreeing_before, tolerant ? "op" : "identical op"),
                              tolerant ? " within it" : ""));
    print_named_regions(arena, finding);
    print_origin(arena, finding, first);
    if (shaken)
        return;
    print_studied(arena, finding);
    print_others(arena, finding);
    print_changes(arena, &finding->explanation);
}

static const char *describe_extent(struct arena *arena, const struct finding *finding)
{
    const char *text = words_count(arena, finding->matched, "op");
    uint32_t first = finding->traces[SIDE_A]->whole ? 0 : finding->extent.first_step;
    uint32_t steps =
        finding->steps - (finding->extent.every > 1 ? finding->steps % finding->extent.every : 0);
    for (int side = 0; side < SIDES; side++)
        if (finding->coverage[side].full_step < steps)
            steps = finding->coverage[side].full_step;
    if (first > 0)
        text = arena_format(arena, "%s in %s from step %u", text,
                            words_count(arena, steps > first ? steps - first : 0, "step"), first);
    else if (finding_has_steps(finding) && (steps > 0 || finding->steps == 0))
        text = arena_format(arena, "%s in %s%s", text,
                            finding->stopped_early || steps < finding->steps ? "the first " : "",
                            words_count(arena, steps, "step"));
    if (finding->coverage[SIDE_A].ranks > 1)
        text = arena_format(arena, "%s on %d ranks", text, finding->coverage[SIDE_A].ranks);
    return text;
}

static void print_coverage(struct arena *arena, const struct finding *finding)
{
    const struct coverage *coverage =
        &finding->coverage[finding->coverage[SIDE_B].uncovered > finding->coverage[SIDE_A].uncovered];
    const struct gap *gap = coverage->gaps.items;
    if (finding->extent.detail == DETAIL_STEP) {
        print_row(stdout, "coverage", STYLE_PLAIN,
                  "a difference shows only once it reaches a digest: one in an evaluation, or after the last "
                  "update, may not");
        return;
    }
    const char *left_out = finding->has_framework_ops
                               ? "work outside the framework, and printed output, are not compared"
                               : "the ops are calls of libraries: other code counts only "
                                 "if it reaches such a call, and printed output is not compared";
    print_row(stdout, "coverage", STYLE_PLAIN,
              coverage->uncovered == 0
                  ? arena_format(arena, "every recorded op was hashed; %s", left_out)
                  : arena_format(arena, "%s could not be hashed, such as %s%s%s; %s",
                                 words_count(arena, coverage->uncovered, "op"), gap->op,
                                 gap->reason ? " on " : "", gap->reason ? gap->reason : "", left_out));
    if (finding->verdict != VERDICT_IDENTICAL ||
        finding->unmatched[SIDE_A] + finding->unmatched[SIDE_B] == 0 ||
        print_regions_compared(arena, finding))
        return;
    const char *extra = NULL;
    for (int side = 0; side < SIDES; side++)
        if (finding->unmatched[side] > 0)
            extra =
                words_join(arena, extra, " and ",
                           arena_format(arena, "%s only in %s",
                                        words_count(arena, finding->unmatched[side], "op"), side_name(side)));
    if (finding->last_unmatched.op)
        extra = arena_format(arena, "%s, such as %s", extra, describe_op(arena, finding->last_unmatched.op));
    print_row(stdout, "extra", STYLE_PLAIN,
              arena_format(arena, "%s: they change nothing that both runs compute", extra));
}

static const char *describe_proviso(struct arena *arena, const struct finding *finding)
{
    enum side side;
    if (finding_resumed(finding, &side))
        return arena_format(arena, " from where %s resumed", side_name(side));
    return extent_is_partial(&finding->extent) ? " in what was recorded" : "";
}

static void print_agreement(struct arena *arena, const struct finding *finding,
                            const struct check_summary *check)
{
    const char *runs = check && check->runs > 2 ? arena_format(arena, "All %ld runs", check->runs)
                                                : describe_compared(finding);
    print_headline(STYLE_GOOD,
                   finding->tolerance > 0
                       ? arena_format(arena, "%s agree to within %g: %s.", runs, finding->tolerance,
                                      describe_extent(arena, finding))
                       : arena_format(arena, "%s are identical%s: %s.", runs,
                                      describe_proviso(arena, finding), describe_extent(arena, finding)));
    print_named_regions(arena, finding);
    print_coverage(arena, finding);
    if (finding->largest_distance > 0)
        print_row(stdout, "largest", STYLE_PLAIN,
                  arena_format(arena, "a relative difference of %.1e", finding->largest_distance));
    if (finding->sharding.present)
        print_sharding(arena, finding);
}

static void print_reasons(struct arena *arena, const struct finding *finding, const char *label)
{
    for (size_t i = 0; i < finding->reasons.count && i < MOST_REASONS; i++)
        print_row(stdout, label, STYLE_PLAIN, finding->reasons.items[i]);
    if (finding->reasons.count > MOST_REASONS)
        print_row(stdout, "", STYLE_PLAIN,
                  arena_format(arena, "and %zu more", finding->reasons.count - MOST_REASONS));
}

static void print_doubt(struct arena *arena, const struct finding *finding)
{
    print_headline(STYLE_UNSURE, "Inconclusive: the traces cannot show whether the runs agree.");
    print_named_regions(arena, finding);
    print_reasons(arena, finding, "reason");
    if (finding->matched == 0)
        return;
    print_row(stdout, "so far", STYLE_PLAIN,
              arena_format(arena, "no divergence in %s", describe_extent(arena, finding)));
    print_coverage(arena, finding);
}

static void print_circumstances(struct arena *arena, const struct finding *finding)
{
    const char *list = NULL;
    size_t count = finding->differences.count;
    for (size_t i = 0; i < count && i < MOST_DIFFERENCES; i++) {
        bool said = setting_repeats(&finding->differences, &finding->differences.items[i]);
        said |= finding->origins.count &&
                LIST_HAS_TEXT(finding->origins.items->evidence, finding->differences.items[i].text);
        if (!said)
            list = words_join(arena, list, "; ", finding->differences.items[i].text);
    }
    if (count > MOST_DIFFERENCES)
        list = words_join(arena, list, "; ",
                          arena_format(arena, "%zu more, listed by --json", count - MOST_DIFFERENCES));
    if (finding->verdict == VERDICT_DIVERGED && list)
        print_row(stdout, "settings", STYLE_PLAIN, list);
    for (size_t i = 0; i < finding->warnings.count; i++)
        print_row(stdout, "warning", STYLE_UNSURE, finding->warnings.items[i].text);
}

void report_print_text(const struct finding *finding, const struct check_summary *check)
{
    struct arena arena = {0};
    print_first_words(finding);
    if (finding->verdict == VERDICT_DIVERGED) {
        print_divergence(&arena, finding);
        print_reasons(&arena, finding, "caution");
    } else if (finding->verdict == VERDICT_IDENTICAL) {
        print_agreement(&arena, finding, check);
    } else {
        print_doubt(&arena, finding);
    }
    print_recorded(&arena, finding);
    print_shake(&arena, finding);
    for (size_t i = 0; i < finding->explanation.cautions.count; i++)
        print_row(stdout, "note", STYLE_UNSURE, finding->explanation.cautions.items[i]);
    print_pairing(&arena, finding);
    print_job_rows(&arena, finding);
    print_streaming(&arena, finding);
    print_circumstances(&arena, finding);
    print_files(&arena, &finding->explanation);
    if (check && check->directory)
        print_row(stdout, "traces", STYLE_PLAIN,
                  arena_format(&arena, "A is %s, B is %s", finding->traces[SIDE_A]->path,
                               finding->traces[SIDE_B]->path));
    print_plan(&finding->plan);
    arena_free(&arena);
}
