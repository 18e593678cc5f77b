/* A finding as text that fits one screen: the first origin in full, the others a line each. */
#include "bisect/settings.h"
#include "report/jobs.h"
#include "report/listing.h"
#include "report/report.h"
#include "report/report_measurement.h"
#include "report/report_shake.h"
#include "report/terminal.h"
#include "trace/describe.h"
#include "trace/kernels.h"
#include "util/words.h"

#include <string.h>

enum {
    MOST_OTHERS = 4,
    MOST_REASONS = 5,
    MOST_DIFFERENCES = 4
};

static void print_if_known(const char *label, const char *text)
{
    if (text)
        print_row(stdout, label, STYLE_PLAIN, text);
}

static void print_headline(enum style style, const char *text)
{
    print_text(stdout, style, text);
    fputs("\n\n", stdout);
}

static bool has_steps(const struct finding *finding)
{
    return finding->coverage[SIDE_A].steps > 0 || finding->coverage[SIDE_B].steps > 0;
}

static const char *describe_what(struct arena *arena, const struct origin *origin)
{
    const struct op_info *info = origin->at.op->info;
    const char *text = info->name;
    if (info->kernel && info->kernel != info->name && !origin->fused.narrowed)
        text = arena_format(arena, "%s (%s)", text, info->kernel);
    if (info->forward && !origin->fused.narrowed)
        text = arena_format(arena, "%s, backward of %s", text, info->forward);
    else if (info->phase == PHASE_BACKWARD)
        text = arena_format(arena, "%s, in the backward pass", text);
    else if (info->phase == PHASE_OPTIMIZER)
        text = arena_format(arena, "%s, in the optimizer", text);
    if (origin->in_one_run && origin->kind == ORIGIN_STRUCTURE)
        text = arena_format(arena, "%s, only in run %s", text, side_name(origin->at.side));
    return text;
}

const char *describe_place(struct arena *arena, const struct op_ref *at)
{
    const struct op_info *info = at->op->info;
    const char *text = info->name, *location = describe_location(arena, ref_site(at));
    if (at->layer)
        text = arena_format(arena, "%s in %s", text, at->layer);
    if (info->phase > PHASE_FORWARD)
        text = arena_format(arena, "%s (%s)", text, phase_name(info->phase));
    return location ? arena_format(arena, "%s at %s", text, location) : text;
}

static void print_source(struct arena *arena, const struct op_ref *at)
{
    const struct call_site *site = ref_site(at);
    const struct frame *frame = site_location(site);
    if (!frame)
        return;
    const char *line = source_line(arena, at->process, frame);
    print_row(
        stdout, "source", STYLE_PLAIN,
        arena_format(arena, "%s%s%s", describe_frame(arena, frame), line ? "    " : "", line ? line : ""));
    const char *callers = NULL;
    for (const struct frame *caller = frame + 1; caller < site->frames + site->frame_count; caller++)
        if (caller->file != caller[-1].file || caller->line != caller[-1].line ||
            caller->offset != caller[-1].offset)
            callers = words_join(arena, callers, ", from ", describe_frame(arena, caller));
    if (callers)
        print_row(stdout, "", STYLE_DIM, arena_format(arena, "called from %s", callers));
}

/* After an edit or an upgrade, the other run may have the op under another name, or on another line. */
static void print_counterpart(struct arena *arena, const struct origin *origin)
{
    const struct op_ref *other = &origin->counterpart;
    if (!other->op || origin->fused.narrowed)
        return;
    struct op_ref own = origin->at;
    own.layer = own.op->info->site->layer;
    const char *place = describe_place(arena, other);
    if (strcmp(place, describe_place(arena, &own)) == 0)
        return;
    const struct frame *frame = site_location(ref_site(other)), *own_frame = site_location(ref_site(&own));
    bool moved = frame && (!own_frame || frame->file != own_frame->file || frame->line != own_frame->line);
    const char *line = moved ? source_line(arena, other->process, frame) : NULL;
    print_row(stdout, arena_format(arena, "in %s", side_name(other->side)), STYLE_PLAIN,
              line ? arena_format(arena, "%s    %s", place, line) : place);
}

static const char *describe_process(struct arena *arena, const struct finding *finding,
                                    const struct origin *origin)
{
    const char *text = NULL;
    if (finding->coverage[origin->at.side].ranks > 1 && !finding->sharding.present)
        text = arena_format(arena, "rank %d", origin->at.process->rank);
    if (origin->at.op->info->replica > 0)
        text = words_join(arena, text, ", ", arena_format(arena, "replica %d", origin->at.op->info->replica));
    return origin->in_helper ? words_join(arena, text, ", ", "a worker, such as a data loader's") : text;
}

static void print_child(struct arena *arena, const char *label, const struct child *child)
{
    print_row(stdout, label, STYLE_PLAIN, listing_child(arena, child));
}

static void print_inside(struct arena *arena, const struct op_ref *at)
{
    const struct child *call = at->child ? child_call(at->child) : NULL;
    if (call && (call->settings || call->name != at->op->info->name))
        print_child(arena, "call", call);
    if (at->child && at->child != call)
        print_child(arena, "kernel", at->child);
    const struct stream_place *place = at->op->place;
    if (place && (place->stream > 1 || place->device > 0 || place->unordered_count > 0))
        print_row(stdout, "stream", STYLE_PLAIN,
                  arena_format(arena, "%u, on GPU %u", place->stream, place->device));
}

static void print_cause(struct arena *arena, const struct origin *origin, bool with_fix)
{
    const char *evidence = NULL;
    for (size_t i = 0; i < origin->evidence.count; i++)
        evidence = words_join(arena, evidence, "; ", origin->evidence.items[i]);
    print_row(stdout, "cause", STYLE_PLAIN,
              arena_format(
                  arena, "%s%s: %s", cause_name(origin->cause),
                  origin->cause == CAUSE_UNKNOWN ? "" : arena_format(arena, " (%s)", confidence_name(origin)),
                  evidence ? evidence : ""));
    if (with_fix)
        print_row(stdout,
                  origin->cause == CAUSE_UNKNOWN && origin->proof.fix != FIX_VERIFIED ? "next" : "fix",
                  STYLE_BOLD, origin->fix);
    print_proof(arena, origin);
}

static void print_origin(struct arena *arena, const struct finding *finding, const struct origin *origin)
{
    const struct op_info *info = origin->at.op->info;
    print_row(stdout, "op", STYLE_BOLD, describe_what(arena, origin));
    print_inside(arena, &origin->at);
    print_if_known("node", info->node);
    print_if_known("layer", origin->at.layer);
    print_if_known("process", describe_process(arena, finding, origin));
    print_source(arena, &origin->at);
    if (!finding->sharding.present)
        print_counterpart(arena, origin);
    print_fused(arena, origin);
    print_operands(arena, origin);
    print_solo(arena, &origin->solo);
    if (origin->inside.outcome != INSIDE_UNKNOWN)
        print_row(stdout, "inside", STYLE_PLAIN, describe_replay(arena, &origin->inside));
    print_if_known("arose", origin->interval);
    if (origin->recurrences > 0)
        print_row(stdout, "again", STYLE_PLAIN,
                  arena_format(arena, "a new difference begins at this op %s more",
                               words_count(arena, origin->recurrences, "time")));
    print_spread(arena, origin);
    if (finding->sharding.present)
        print_sharding(arena, finding);

    putchar('\n');
    print_cause(arena, origin, true);
}

static const char *describe_when_and_where(struct arena *arena, const struct finding *finding,
                                           const struct origin *origin)
{
    return arena_format(arena, "%s%s",
                        origin->region       ? arena_format(arena, "%s, ", origin->region)
                        : has_steps(finding) ? arena_format(arena, "step %u, ", origin->at.step)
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
                               origin->spread.reach < REACH_RESULT ? "; it does not reach the result" : ""));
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
                              has_steps(finding) ? arena_format(arena, " at step %u", first->at.step) : "",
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
    if (has_steps(finding))
        text = arena_format(arena, "%s in %s%s", text, finding->stopped_early ? "the first " : "",
                            words_count(arena, finding->steps, "step"));
    if (finding->coverage[SIDE_A].ranks > 1)
        text = arena_format(arena, "%s on %d ranks", text, finding->coverage[SIDE_A].ranks);
    return text;
}

static void print_coverage(struct arena *arena, const struct finding *finding)
{
    const struct coverage *coverage =
        &finding->coverage[finding->coverage[SIDE_B].uncovered > finding->coverage[SIDE_A].uncovered];
    const struct gap *gap = coverage->gaps.items;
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

static void print_agreement(struct arena *arena, const struct finding *finding,
                            const struct check_summary *check)
{
    const char *runs = check && check->runs > 2 ? arena_format(arena, "All %ld runs", check->runs)
                                                : describe_compared(finding);
    print_headline(STYLE_GOOD,
                   finding->tolerance > 0
                       ? arena_format(arena, "%s agree to within %g: %s.", runs, finding->tolerance,
                                      describe_extent(arena, finding))
                       : arena_format(arena, "%s are identical: %s.", runs, describe_extent(arena, finding)));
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
        for (size_t j = 0; finding->origins.count && j < finding->origins.items[0].evidence.count; j++)
            said |=
                strcmp(finding->origins.items[0].evidence.items[j], finding->differences.items[i].text) == 0;
        if (!said)
            list = words_join(arena, list, "; ", finding->differences.items[i].text);
    }
    if (count > MOST_DIFFERENCES)
        list = words_join(arena, list, "; ",
                          arena_format(arena, "%zu more, listed by --json", count - MOST_DIFFERENCES));
    if (finding->verdict == VERDICT_DIVERGED)
        print_if_known("settings", list);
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
    print_shake(&arena, finding);
    for (size_t i = 0; i < finding->explanation.cautions.count; i++)
        print_row(stdout, "note", STYLE_UNSURE, finding->explanation.cautions.items[i]);
    print_pairing(&arena, finding);
    print_job_rows(&arena, finding);
    print_circumstances(&arena, finding);
    print_files(&arena, &finding->explanation);
    if (check && check->directory)
        print_row(stdout, "traces", STYLE_PLAIN,
                  arena_format(&arena, "A is %s, B is %s", finding->traces[SIDE_A]->path,
                               finding->traces[SIDE_B]->path));
    print_plan(&finding->plan);
    arena_free(&arena);
}
