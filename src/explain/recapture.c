/* Reruns both sides to capture an origin, and follows it if it moves. */
#include "explain/growth.h"
#include "explain/measure.h"
#include "job/variables.h"
#include "trace/describe.h"
#include "util/words.h"

#include <inttypes.h>

enum {
    MOST_ROUNDS = 4,
    /* Later rounds leave the rest of the reruns to the other experiments. */
    SHARE_OF_RERUNS = 4
};

/* An origin, and the comparison that has it. */
struct sighting {
    const struct finding *finding;
    const struct origin *origin;
};

struct pursuit {
    struct study *study;
    struct sighting last; /* where it was last seen */
    bool moved;
    int rounds;
    struct rerun *reruns[MOST_ROUNDS][SIDES];
};

static const char *selectors_for(const struct pursuit *pursuit, enum side side)
{
    const struct study *study = pursuit->study;
    struct lab *lab = study->lab;
    const struct origin *origin = pursuit->last.origin;
    bool wide = pursuit->rounds > 0 || origin_may_move(origin), both = !origins_same(origin, study->origin);
    uint64_t size = lab->options.capture_size / (both ? 2 : 1);
    const char *text =
        subject_selector(lab->arena, pursuit->last.finding->traces[side], &origin->subject, side, wide, size);
    return both ? words_join(lab->arena, text, ";",
                             subject_selector(lab->arena, study->finding->traces[side],
                                              &study->origin->subject, side, wide, size))
                : text;
}

/* A race that has not shown gets more steps to do so. */
static long steps_for(const struct pursuit *pursuit)
{
    const struct study *study = pursuit->study;
    if (growth_wants_whole_runs(study))
        return 0;
    struct origin later = *study->origin;
    if (pursuit->last.origin->at.step > later.at.step)
        later.at.step = pursuit->last.origin->at.step;
    long steps = origin_steps(study->finding, &later) << pursuit->rounds;
    return steps < (long)study->finding->steps ? steps : 0;
}

static struct rerun *capture_side(const struct pursuit *pursuit, enum side side)
{
    const struct study *study = pursuit->study;
    struct lab *lab = study->lab;
    const char *const variables[] = {
        arena_format(lab->arena, VARIABLE_CAPTURE "=%s", selectors_for(pursuit, side)),
        arena_format(lab->arena, VARIABLE_CAPTURE_SIZE "=%" PRIu64, lab->options.capture_size), NULL};
    return lab_rerun(
        lab, &(struct rerun_request){
                 .recipe = study->recipes[side],
                 .purpose = arena_format(lab->arena, "capturing the origin in run %s", side_name(side)),
                 .steps = steps_for(pursuit),
                 .sketch = true,
                 .observing = variables,
             });
}

/* A race may also show first at another op, and then hides the origin. */
static const struct origin *find_again(const struct finding *finding, const struct origin *origin)
{
    const struct origin *found = origin_find(finding, origin), *first = finding->origins.items;
    if (!found && origin->cause == CAUSE_RACE && finding->origins.count > 0 && first->cause == CAUSE_RACE)
        found = first;
    return found && !found->subject.obstacle ? found : NULL;
}

/* Tries the last round's reruns with each other, and with the earlier ones. */
static bool find_captured(struct pursuit *pursuit, struct rerun *chosen[SIDES])
{
    int last = pursuit->rounds - 1;
    for (int i = 2 * last; i >= 0; i--) {
        chosen[SIDE_A] = pursuit->reruns[i % 2 ? last : i / 2][SIDE_A];
        chosen[SIDE_B] = pursuit->reruns[i % 2 ? i / 2 : last][SIDE_B];
        if (!chosen[SIDE_A] || !chosen[SIDE_B])
            continue;
        const struct finding *finding =
            lab_compare(pursuit->study->lab, chosen[SIDE_A]->trace, chosen[SIDE_B]->trace);
        const struct origin *found = find_again(finding, pursuit->study->origin);
        if (!found)
            continue;
        pursuit->last = (struct sighting){finding, found};
        pursuit->moved = true;
        if (subject_is_captured(finding, &found->subject))
            return true;
    }
    return false;
}

/* With sketches, another of the op's outputs may be the subject. */
static bool same_values(const struct subject *a, const struct subject *b)
{
    for (int side = 0; side < SIDES; side++) {
        const struct traced_op *left = a->pieces[side].items->op, *right = b->pieces[side].items->op;
        if (left->operand_count != right->operand_count)
            return false;
        for (uint32_t i = 0; i < left->operand_count; i++)
            if (!digest_equal(left->operands[i].digest, right->operands[i].digest))
                return false;
    }
    return true;
}

static bool measure_sighting(const struct study *study, struct sighting sighting, struct captured_pair *pair)
{
    struct origin *origin = study->origin;
    struct measurement *measurement = &origin->measurement;
    struct arena *arena = study->lab->arena;
    if (!measure_subject(arena, sighting.finding, sighting.origin, measurement, pair))
        return false;
    measurement->in_reruns = !same_values(&origin->subject, &sighting.origin->subject);
    if (!origins_same(origin, sighting.origin))
        measurement->other_op = describe_op(arena, pair->captures[SIDE_A]->op);
    return !measurement->other_op;
}

/* Returns why there will be no more, or NULL. */
static const char *run_round(struct pursuit *pursuit)
{
    const struct study *study = pursuit->study;
    for (int side = 0; side < SIDES; side++) {
        struct rerun *rerun = capture_side(pursuit, side);
        if (!rerun)
            return study->lab->stopped ? study->lab->stopped : "a rerun failed";
        if (lab_reproduces(study->lab, study->finding->traces[side], rerun, study->origin))
            pursuit->reruns[pursuit->rounds][side] = rerun;
        else if (study->origin->cause != CAUSE_RACE || !rerun_succeeded(rerun))
            return arena_format(study->lab->arena,
                                "a rerun of %s does not repeat its trace as far as the origin",
                                side_name(side));
    }
    pursuit->rounds++;
    return NULL;
}

static bool may_go_on(const struct pursuit *pursuit)
{
    const struct study *study = pursuit->study;
    return pursuit->rounds < MOST_ROUNDS &&
           2L * (pursuit->rounds + 1) <= study->lab->options.most_runs / SHARE_OF_RERUNS &&
           (pursuit->moved || (origin_may_move(study->origin) && study->origin->cause != CAUSE_CORRUPTION));
}

bool measure_origin(struct study *study, struct captured_pair *pair)
{
    struct origin *origin = study->origin;
    struct pursuit pursuit = {study, {study->finding, origin}};
    const char *obstacle = origin->subject.obstacle;
    *pair = (struct captured_pair){0};
    while (!obstacle && !(obstacle = run_round(&pursuit))) {
        struct rerun *chosen[SIDES];
        if (find_captured(&pursuit, chosen)) {
            bool own = measure_sighting(study, pursuit.last, pair);
            memcpy(pair->reruns, chosen, sizeof chosen);
            return own;
        }
        if (!may_go_on(&pursuit))
            obstacle = arena_format(
                study->lab->arena,
                pursuit.moved ? "in %d reruns, the difference never began at a call that they captured"
                              : "the difference did not show again in %d reruns",
                2 * pursuit.rounds);
    }
    /* The traces may have held captures themselves. */
    if (!origin->measurement.tensor)
        origin->measurement.obstacle = obstacle;
    return false;
}
