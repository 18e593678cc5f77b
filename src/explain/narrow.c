#include "explain/narrow.h"

#include "bisect/run.h"
#include "explain/departure.h"
#include "job/variables.h"

#include <math.h>

enum {
    MOST_ROUNDS = 4,
    WIDENING = 8,
    /* Unless the user gives a budget: the way to an origin that is too far for experiments, and for a second
     * try. */
    FAR_STEP = 100,
    FAR_SECONDS = 60,
    TOO_FAR_SECONDS = 3600,
    /* Of a rerun that goes back to where its loader's workers began; it is held in memory. */
    MOST_OPS = 400000
};

struct window {
    uint32_t first, last;
};

static const struct recipe *in_full(struct arena *arena, const struct recipe *recipe)
{
    for (int i = 0; i < EXTENT_SETTINGS; i++)
        recipe = recipe_with_variable(arena, recipe, extent_names[i].variable, NULL);
    return recipe_with_variable(arena, recipe, VARIABLE_MAX_SIZE, NULL);
}

const struct recipe *recipe_with_window(struct arena *arena, const struct recipe *recipe, uint32_t first,
                                        uint32_t last)
{
    return recipe_with_variable(arena, in_full(arena, recipe), extent_names[EXTENT_WINDOW].variable,
                                arena_format(arena, "%u-%u", first, last));
}

const struct recipe *recipe_counting_steps(struct arena *arena, const struct recipe *recipe)
{
    return recipe_with_window(arena, recipe, INT32_MAX, INT32_MAX);
}

static struct recipe *recipe_until(struct arena *arena, const struct recipe *whole, struct window window)
{
    struct recipe *recipe = recipe_copy(arena, recipe_with_window(arena, whole, window.first, window.last));
    if (!recipe->steps || window.last < recipe->steps)
        recipe->steps = (long)window.last + 1;
    return recipe;
}

/* NULL if a rerun could not be made, or is of another program. */
static struct finding *compare_window(struct lab *lab, struct window window, struct rerun *reruns[SIDES])
{
    for (int side = 0; side < SIDES; side++) {
        struct recipe *recipe = recipe_until(lab->arena, lab->recipes[side], window);
        reruns[side] = lab_rerun(
            lab,
            &(struct rerun_request){recipe, arena_format(lab->arena, "recording steps %u to %u of run %s",
                                                         window.first, window.last, side_name(side))});
        if (!reruns[side] || !lab_same_program(lab, lab_compare(lab, lab->traces[side], reruns[side]->trace)))
            return NULL;
        recipe->seconds = reruns[side]->seconds;
        if (reruns[side]->trace->op_count == 0) {
            lab_caution(lab, "a rerun of %s %s before step %u; its output is in %s", side_name(side),
                        rerun_describe_ending(lab->arena, reruns[side]), window.first, reruns[side]->log);
            return NULL;
        }
    }
    return lab_compare(lab, reruns[SIDE_A]->trace, reruns[SIDE_B]->trace);
}

/* The lab goes on allocating from its finding's arena, and the report keeps what it has been told. */
static void adopt(struct lab *lab, struct finding *closer, struct rerun *const reruns[SIDES])
{
    struct finding coarse = *lab->finding, fine = *closer;
    fine.origins.items[0].crossed = coarse.origins.items[0].crossed;
    *lab->finding = fine;
    lab->finding->arena = coarse.arena;
    lab->finding->explanation = coarse.explanation;
    *closer = coarse;
    closer->arena = fine.arena;
    closer->explanation = fine.explanation;
    for (int side = 0; side < SIDES; side++) {
        lab->recipes[side] = reruns[side]->recipe;
        reruns[side]->kept = reruns[side]->counted = true;
    }
    if (coarse.coverage[SIDE_A].steps == 0) {
        lab->finding->extent.texts[EXTENT_WINDOW] = NULL;
        lab_caution(lab, "%s and %s were recorded with --detail %s; the op was found in reruns",
                    coarse.traces[SIDE_A]->path, coarse.traces[SIDE_B]->path,
                    detail_name(coarse.extent.detail));
        return;
    }
    lab_caution(lab,
                "%s and %s, recorded with --detail %s, first differ in step %u; the op was found in reruns "
                "that record only steps %u to %u",
                coarse.traces[SIDE_A]->path, coarse.traces[SIDE_B]->path, detail_name(coarse.extent.detail),
                coarse.origins.items[0].at.step, fine.extent.first_step, fine.extent.last_step);
}

static const struct origin *earliest(const struct finding *finding)
{
    const struct origin *found = finding->origins.items;
    for (size_t i = 1; i < finding->origins.count; i++)
        if (finding->origins.items[i].inherited && finding->origins.items[i].spread.reach >= REACH_RESULT)
            found = &finding->origins.items[i];
    return found;
}

static uint32_t back_from(uint32_t step, uint32_t distance)
{
    return step > distance ? step - distance : 0;
}

/* Of the way to the origin; 0 if unknown. */
static double seconds_to_origin(const struct lab *lab)
{
    const struct finding *finding = lab->finding;
    double seconds = 0;
    for (int side = 0; side < SIDES; side++)
        seconds = fmax(seconds, lab->recipes[side]->seconds * (finding->origins.items[0].at.step + 1) /
                                    fmax(finding->coverage[side].steps, 1));
    return seconds;
}

static bool is_far(const struct lab *lab)
{
    return lab->finding->origins.items[0].at.step >= FAR_STEP || seconds_to_origin(lab) > FAR_SECONDS;
}

bool narrow_is_enough(const struct lab *lab)
{
    return lab->finding->extent.detail == DETAIL_STEP && !lab->options.budgeted && is_far(lab);
}

/* Whether both reruns have their traces' digests in the window's steps before `end`; if not, the report is
 * told. */
static bool reproduce(struct lab *lab, struct rerun *const reruns[SIDES], struct window window, uint32_t end)
{
    for (int side = 0; side < SIDES && end > 0; side++) {
        uint32_t step = rerun_departure(lab->traces[side], reruns[side]->trace, window.first, end - 1);
        if (step != NO_DEPARTURE) {
            lab_caution(lab,
                        "a rerun parts from %s before the origin, by step %u, so it does not count: "
                        "the command no longer computes what it did",
                        lab->traces[side]->path, step);
            return false;
        }
    }
    return true;
}

/* What the reruns show is the traces' own difference only if each ends that step as its trace does. It
 * may have lain hidden from the digests for some steps. */
static void tell_movement(struct lab *lab, struct rerun *const reruns[SIDES], uint32_t step, uint32_t found)
{
    bool repeats = found <= step;
    for (int side = 0; side < SIDES && repeats; side++)
        repeats = rerun_departure(lab->traces[side], reruns[side]->trace, step, step) == NO_DEPARTURE;
    if (!repeats)
        lab_caution(lab,
                    "the difference varies from run to run: the op is where the reruns part, in step %u, "
                    "and the traced runs may have parted at another",
                    found);
}

static bool is_too_far(const struct lab *lab)
{
    return !lab->options.budgeted && seconds_to_origin(lab) > TOO_FAR_SECONDS;
}

static bool takes_in_tensor(const struct origin *origin)
{
    const struct traced_op *op = origin->at.op, *other = origin->counterpart.op;
    if (origin->kind != ORIGIN_ENTERED || origin->cause != CAUSE_INPUT_DATA || origin->in_helper || !other)
        return false;
    for (uint32_t i = 0; i < op->operand_count && i < other->operand_count; i++)
        if (op->operands[i].form->role == ROLE_TENSOR && !operand_written(&op->operands[i]) &&
            operand_content(&op->operands[i]) != operand_content(&other->operands[i]))
            return true;
    return false;
}

/* A worker is recorded only if the window holds the step in which it was forked. Returns the better finding,
 * and leaves its reruns in `reruns`. */
static struct finding *look_into_workers(struct lab *lab, struct finding *found, struct window window,
                                         struct rerun *reruns[SIDES])
{
    const char *forked = trace_note(reruns[SIDE_A]->trace, NOTE_FORKED);
    if (!forked || !takes_in_tensor(found->origins.items))
        return found;
    struct window wider = {(uint32_t)strtoul(forked, NULL, 10), window.last};
    uint64_t ops =
        reruns[SIDE_A]->trace->op_count / (window.last - window.first + 1) * (wider.last - wider.first);
    struct rerun *again[SIDES];
    struct finding *closer = ops > MOST_OPS || is_too_far(lab) ? NULL : compare_window(lab, wider, again);
    if (!closer) {
        lab_caution(
            lab,
            "the data may come from a worker that was forked in step %u; to see its ops, trace both runs "
            "with --window %u-%u --steps %u, and without --detail",
            wider.first, wider.first, wider.last, wider.last + 1);
        return found;
    }
    const struct origin *origin = closer->origins.items;
    bool better =
        closer->verdict == VERDICT_DIVERGED && !origin->inherited && origin->spread.reach >= REACH_LOGGED &&
        origin->at.step == found->origins.items[0].at.step && reproduce(lab, again, wider, origin->at.step);
    for (int side = 0; side < SIDES; side++) {
        lab_release(lab, better ? reruns[side] : again[side]);
        reruns[side] = better ? again[side] : reruns[side];
    }
    return better ? closer : found;
}

static bool may_widen(struct lab *lab, uint32_t round, bool diverged, struct window window)
{
    bool too_far = is_too_far(lab);
    if (round < MOST_ROUNDS && !too_far)
        return true;
    uint32_t steps = lab->finding->coverage[SIDE_A].steps;
    window.last = steps > window.first && steps <= window.last ? steps - 1 : window.last;
    lab_caution(lab,
                diverged ? "the reruns differ before step %u already, where the traces agree; their ops were "
                           "recorded up to step %u%s"
                         : "the difference did not show again in reruns of steps %u to %u%s",
                window.first, window.last, too_far ? "; --max-runs 8 lets explain try wider windows" : "");
    return false;
}

/* The window opens with a step in which the traces agreed: what differs there already has moved. It hides
 * what was made earlier and a loader's workers, so the way to a near origin is recorded whole. */
static bool narrow_steps(struct lab *lab)
{
    const struct finding *finding = lab->finding;
    uint32_t step = finding->origins.items[0].at.step;
    struct window window = {is_far(lab) ? back_from(step, finding->extent.every) : 0, step + 1};
    for (uint32_t round = 1, reach = WIDENING;; round++, reach *= WIDENING) {
        struct rerun *reruns[SIDES];
        struct finding *closer = compare_window(lab, window, reruns);
        if (!closer)
            return false;
        if (closer->verdict == VERDICT_INCONCLUSIVE) {
            lab_caution(lab, "the reruns of steps %u to %u cannot be compared: %s", window.first, window.last,
                        arena_format(lab->arena, "%s", closer->reasons.items[0]));
            return false;
        }
        /* A difference that dies out unread is not what parted the digests. */
        bool diverged =
            closer->verdict == VERDICT_DIVERGED && closer->origins.items[0].spread.reach >= REACH_LOGGED;
        bool earlier = diverged && earliest(closer)->inherited;
        uint32_t found = diverged ? closer->origins.items[0].at.step : step;
        if (!earlier && !reproduce(lab, reruns, window, found < step ? found : step))
            return false;
        if (diverged && !earlier) {
            tell_movement(lab, reruns, step, found);
            adopt(lab, look_into_workers(lab, closer, window, reruns), reruns);
            return true;
        }
        if (!may_widen(lab, round, diverged, window))
            return false;
        window.first = diverged ? back_from(window.first, reach) : window.first;
        window.last += diverged ? 0 : reach;
        for (int side = 0; side < SIDES; side++)
            lab_release(lab, reruns[side]);
    }
}

/* An op with equal inputs may have read one that changed since it was written. */
static void look_for_corruption(struct lab *lab)
{
    const struct origin *origin = lab->finding->origins.items;
    if (origin->kind != ORIGIN_COMPUTED)
        return;
    struct rerun *reruns[SIDES];
    struct finding *closer =
        compare_window(lab, (struct window){back_from(origin->at.step, 1), origin->at.step + 1}, reruns);
    if (closer && closer->origins.count > 0 && closer->origins.items[0].kind == ORIGIN_ENTERED &&
        !closer->origins.items[0].inherited && origins_same(closer->origins.items, origin))
        adopt(lab, closer, reruns);
}

/* Of traces that were compared in parts, only the steps around the origin are at hand to check a rerun with.
 */
static void keep_to_window(struct lab *lab)
{
    uint32_t step = lab->finding->origins.items[0].at.step;
    struct window window = {back_from(step, 1), step + 1};
    for (int side = 0; side < SIDES; side++)
        lab->recipes[side] = recipe_until(lab->arena, lab->recipes[side], window);
    lab_caution(
        lab, "the traces are too long to hold, so all experiments record only steps %u to %u, and end there",
        window.first, window.last);
}

bool narrow(struct lab *lab)
{
    const struct finding *finding = lab->finding;
    if (finding->extent.detail == DETAIL_STEP) {
        bool enough = narrow_is_enough(lab), named = narrow_steps(lab);
        if (named && enough)
            lab_caution(
                lab,
                "no experiment was made, since each would run as far again; to prove the cause and try a "
                "fix, which takes about 20 reruns, add --max-runs 100");
        return named && !enough;
    }
    if (finding->extent.detail == DETAIL_OUTPUTS)
        look_for_corruption(lab);
    if (finding->streaming.used)
        keep_to_window(lab);
    return true;
}
