/* Traces that hold a part of their runs: what two of them have in common, and what that cannot show. */
#include "bisect/conclusions.h"
#include "trace/resumed.h"
#include "util/words.h"

static const char before_window[] = "before the window";

static bool refuse(struct finding *finding, const char *why)
{
    const char *options[SIDES];
    for (int side = 0; side < SIDES; side++)
        options[side] = describe_extent_options(&finding->arena, &finding->coverage[side].extent);
    finding_doubt(finding, "%s: A was recorded with %s, and B with %s", why, options[SIDE_A],
                  options[SIDE_B]);
    return false;
}

/* The other run may have ended at the checkpoint. */
static bool resumes_too_late(struct finding *finding)
{
    enum side side;
    const char *resumed = finding_resumed(finding, &side);
    uint32_t steps = finding->coverage[!side].steps;
    if (!resumed || strtoul(resumed, NULL, 10) < steps)
        return false;
    finding_doubt(finding,
                  "the runs have no step in common: %s resumed at step %s, and %s ends after %s; trace a run "
                  "that goes on past the checkpoint",
                  side_name(side), resumed, side_name(!side), words_count(&finding->arena, steps, "step"));
    return true;
}

/* Steps that only one run makes may all lie between two digests. */
static void doubt_lengths(struct finding *finding)
{
    const struct extent *extent = &finding->extent;
    uint32_t a = finding->coverage[SIDE_A].steps, b = finding->coverage[SIDE_B].steps, fewer = a < b ? a : b;
    if (a != b && a / extent->every == b / extent->every && fewer < finding->step_limit &&
        finding->reasons.count == 0 && !trace_stopped_at_steps(finding->traces[a < b ? SIDE_A : SIDE_B]))
        finding_doubt(finding, "run A makes %u updates and run B %u, and those of only one were not digested",
                      a, b);
}

bool extents_meet(struct finding *finding)
{
    const struct extent *a = &finding->coverage[SIDE_A].extent, *b = &finding->coverage[SIDE_B].extent;
    struct extent *common = &finding->extent;
    *common = a->detail > b->detail ? *a : *b;
    common->first_step = a->first_step > b->first_step ? a->first_step : b->first_step;
    common->last_step = a->last_step < b->last_step ? a->last_step : b->last_step;
    common->texts[EXTENT_WINDOW] =
        a->texts[EXTENT_WINDOW] ? a->texts[EXTENT_WINDOW] : b->texts[EXTENT_WINDOW];
    if ((a->detail == DETAIL_STEP) != (b->detail == DETAIL_STEP))
        return refuse(finding, "digests of steps cannot be compared with ops");
    for (int i = 0; i < EXTENT_SETTINGS; i++) {
        bool may_differ = i == EXTENT_DETAIL || (i == EXTENT_WINDOW && !finding->traces[SIDE_A]->whole);
        if (!may_differ && a->texts[i] != b->texts[i])
            return refuse(finding, "the traces hold different parts of their runs");
    }
    if (common->first_step > common->last_step)
        return refuse(finding, "the traces have no step in common");
    if (resumes_too_late(finding))
        return false;
    if (common->detail == DETAIL_STEP && finding->tolerance > 0)
        return refuse(finding, "--tolerance needs ops, and not digests of steps");
    for (int side = 0; side < SIDES; side++) {
        uint32_t full = finding->coverage[side].full_step;
        if (full > common->first_step && full < finding->step_limit)
            finding->step_limit = full;
    }
    /* A region numbers its steps anew. */
    if (!finding->traces[SIDE_A]->whole && common->last_step != NO_LAST_STEP &&
        common->last_step < finding->step_limit)
        finding->step_limit = common->last_step + 1;
    doubt_lengths(finding);
    return true;
}

/* Whether an optimizer updates that memory, and `reader` is the first op of the window to touch it. */
static bool is_carried_in(const struct op_ref *reader, uint64_t storage, uint32_t first_step)
{
    const struct trace_file *process = reader->process;
    for (size_t i = 0; storage && process->ops_left_out == 0 && i < process->ops.count; i++) {
        const struct traced_op *op = &process->ops.items[i];
        for (uint32_t j = 0; op->step >= first_step && j < op->operand_count; j++) {
            if (op->operands[j].storage != storage)
                continue;
            if (op->order < reader->op->order)
                return false;
            if (op->info->phase == PHASE_OPTIMIZER && operand_written(&op->operands[j]))
                return true;
        }
    }
    return false;
}

/* Of several optimizers, one's weights may rest in the window's first step. */
static bool reads_older_state(const struct origin *origin, uint32_t first_step)
{
    const struct traced_op *op = origin->at.op, *other = origin->counterpart.op;
    if (origin->kind != ORIGIN_ENTERED || !other || other->operand_count != op->operand_count)
        return false;
    for (uint32_t i = 0; i < op->operand_count; i++)
        if (!operand_written(&op->operands[i]) &&
            operand_content(&op->operands[i]) != operand_content(&other->operands[i]) &&
            is_carried_in(&origin->at, op->operands[i].storage, first_step))
            return true;
    return false;
}

/* Which unrecorded work may have made the difference, or NULL. */
static const char *find_blind_spot(const struct extent *extent, const struct origin *origin)
{
    bool computed = origin->kind == ORIGIN_COMPUTED;
    if (extent->texts[EXTENT_RANKS] && (!computed || origin->at.op->info->kind == OP_COLLECTIVE))
        return "on a rank that was not recorded";
    if (computed)
        return NULL;
    if (extent_filters_ops(extent))
        return "in an op that the filter left out";
    return extent->first_step > 0 &&
                   (origin->at.step <= extent->first_step || reads_older_state(origin, extent->first_step))
               ? before_window
               : NULL;
}

const char *finding_resumed(const struct finding *finding, enum side *side)
{
    *side = trace_note(finding->traces[SIDE_A], NOTE_RESUMED) ? SIDE_A : SIDE_B;
    return trace_note(finding->traces[*side], NOTE_RESUMED);
}

static const char *say_how_to_see(const struct extent *extent, const char *blind_spot)
{
    if (blind_spot == before_window)
        return "trace both runs again with a --window that opens earlier";
    return extent_filters_ops(extent)
               ? "trace both runs again without --ops and --layers; a --window around this step keeps that "
                 "small"
               : "trace both runs again without --ranks; a --window around this step keeps that small";
}

static void replace_cause(struct origin *origin, enum cause_kind cause, const char *evidence, const char *fix)
{
    origin->cause = cause;
    origin->evidence.count = origin->entries.count = 0;
    LIST_ADD(origin->evidence, evidence);
    origin->fix = fix;
}

static bool came_from_nowhere(const struct origin *origin)
{
    return origin->kind == ORIGIN_ENTERED && origin->cause == CAUSE_INPUT_DATA && origin->entries.count == 0;
}

static void qualify(struct finding *finding, struct origin *origin)
{
    static const char restore[] =
        "save all that a step leaves for the next, and restore it: the optimizer, the "
        "schedule, the generators and the place in the data";
    struct arena *arena = &finding->arena;
    const struct extent *extent = &finding->extent;
    enum side side = SIDE_B;
    const char *blind_spot = find_blind_spot(extent, origin), *resumed = finding_resumed(finding, &side);
    origin->spread.may_go_further = extent_filters_ops(extent) && origin->spread.reach < REACH_RESULT;
    if (blind_spot == before_window && resumed && strtoul(resumed, NULL, 10) == extent->first_step) {
        replace_cause(origin, CAUSE_STATE,
                      arena_format(arena,
                                   "run %s resumed in step %s, and did not begin it with what run %s had",
                                   side_name(side), resumed, side_name(!side)),
                      restore);
    } else if (blind_spot) {
        origin->inherited = true;
        replace_cause(origin, CAUSE_UNKNOWN,
                      arena_format(arena, "the difference may have arisen %s", blind_spot),
                      say_how_to_see(extent, blind_spot));
    } else if (resumed && came_from_nowhere(origin)) {
        LIST_ADD(origin->evidence, arena_format(arena,
                                                "run %s resumed in step %s, and a schedule or a place in the "
                                                "data that was not restored may show only later",
                                                side_name(side), resumed));
        if (origin->at.op->info->phase == PHASE_OPTIMIZER) {
            origin->cause = CAUSE_STATE;
            origin->fix = restore;
        }
    } else if (extent->first_step > 0 && came_from_nowhere(origin) && !op_is_record(origin->at.op) &&
               !op_is_native(origin->at.op)) {
        LIST_ADD(origin->evidence, arena_format(arena,
                                                "an op before step %u, or in a loader's worker, may have "
                                                "made it: traces without a window would show that",
                                                extent->first_step));
    } else if (extent->detail == DETAIL_OUTPUTS && origin->kind == ORIGIN_COMPUTED &&
               origin->cause == CAUSE_UNKNOWN) {
        LIST_ADD(origin->evidence,
                 "with --detail outputs, an input may have changed unseen since it was written");
    }
}

void extents_qualify(struct finding *finding)
{
    for (size_t i = 0; i < finding->origins.count; i++)
        qualify(finding, &finding->origins.items[i]);
}
