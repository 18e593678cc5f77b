#include "explain/narrow.h"

#include "job/variables.h"

enum {
    MOST_ROUNDS = 4,
    WIDENING = 8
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

/* NULL if a rerun could not be made. */
static struct finding *compare_window(struct lab *lab, struct window window, struct rerun *reruns[SIDES])
{
    for (int side = 0; side < SIDES; side++) {
        struct recipe *recipe = recipe_copy(
            lab->arena, recipe_with_window(lab->arena, lab->recipes[side], window.first, window.last));
        if (!recipe->steps || window.last < recipe->steps)
            recipe->steps = (long)window.last + 1;
        reruns[side] = lab_rerun(
            lab,
            &(struct rerun_request){recipe, arena_format(lab->arena, "recording steps %u to %u of run %s",
                                                         window.first, window.last, side_name(side))});
        if (!reruns[side])
            return NULL;
        recipe->seconds = reruns[side]->seconds;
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
    lab_caution(lab,
                "%s and %s, recorded with --detail %s, first differ in step %u; the op was found in reruns, "
                "and all experiments record only steps %u to %u",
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

/* The window opens with a step in which the traces agreed: what differs there already has moved. */
static bool narrow_steps(struct lab *lab)
{
    const struct finding *finding = lab->finding;
    uint32_t step = finding->origins.items[0].at.step;
    struct window window = {back_from(step, finding->extent.every), step + 1};
    for (uint32_t round = 1, reach = WIDENING; round <= MOST_ROUNDS; round++, reach *= WIDENING) {
        struct rerun *reruns[SIDES];
        struct finding *closer = compare_window(lab, window, reruns);
        if (!closer)
            return false;
        bool diverged = closer->verdict == VERDICT_DIVERGED;
        if (diverged && !earliest(closer)->inherited) {
            adopt(lab, closer, reruns);
            return true;
        }
        if (closer->verdict == VERDICT_INCONCLUSIVE) {
            lab_caution(lab, "the reruns of steps %u to %u cannot be compared: %s", window.first, window.last,
                        arena_format(lab->arena, "%s", closer->reasons.items[0]));
            return false;
        }
        if (round == MOST_ROUNDS)
            lab_caution(lab,
                        diverged ? "the reruns differ before step %u already, where the traces agree; their "
                                   "ops were recorded up to step %u"
                                 : "the difference did not show again in reruns of steps %u to %u",
                        window.first, window.last);
        window.first = diverged ? back_from(window.first, reach) : window.first;
        window.last += diverged ? 0 : reach;
        for (int side = 0; side < SIDES; side++)
            lab_release(lab, reruns[side]);
    }
    return false;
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

bool narrow(struct lab *lab)
{
    if (lab->finding->extent.detail == DETAIL_STEP)
        return narrow_steps(lab);
    if (lab->finding->extent.detail == DETAIL_OUTPUTS)
        look_for_corruption(lab);
    if (lab->finding->origins.items[0].inherited)
        lab_caution(lab, "no experiment was made: the origin may lie in what was not recorded");
    return !lab->finding->origins.items[0].inherited;
}
