#include "explain/trials.h"

#include "explain/narrow.h"

enum {
    TRIES_TO_REPRODUCE = 3,
    FURTHER_REPEATS = 2,
    RUNS_BEFORE_LONGER = 4,
    MOST_WITHOUT_RECURRENCE = 10,
    LATE_STEP = 100,
    HORIZON_SECONDS = 600
};

static bool is_late(const struct study *study)
{
    const struct finding *finding = study->finding;
    bool late = study->origin->at.step >= LATE_STEP && !extent_is_partial(&finding->extent);
    for (size_t i = 0; i < finding->origins.count; i++)
        late &= finding->origins.items[i].at.step >= study->origin->at.step;
    return late;
}

/* A run that only has to pass a late origin records from the step before it, where an earlier difference
 * shows. */
struct rerun *trials_run(const struct trials *trials, const struct recipe *recipe, long steps,
                         const char *purpose)
{
    const struct study *study = trials->study;
    bool changed = recipe != study->recipes[SIDE_A] && recipe != study->recipes[SIDE_B];
    if (steps && steps != trials->horizon && is_late(study))
        recipe =
            recipe_with_window(study->lab->arena, recipe, study->origin->at.step - 1, (uint32_t)steps - 1);
    return lab_rerun(study->lab, &(struct rerun_request){recipe, purpose, steps, .may_hang = changed});
}

bool trials_differ(const struct trials *trials, const struct trace *a, const struct trace *b)
{
    const struct study *study = trials->study;
    const struct finding *finding = lab_compare(study->lab, a, b);
    return finding->matched == 0 || origin_recurs(finding, study->origin) ||
           origin_earlier(finding, study->origin, study->finding);
}

/* Capturing the origin has usually made one already. */
static struct rerun *first_rerun(const struct trials *trials, enum side side)
{
    const struct study *study = trials->study;
    struct lab *lab = study->lab;
    for (size_t next = study->first_rerun, tries = 0; tries < TRIES_TO_REPRODUCE; tries++) {
        struct rerun *rerun = NULL;
        while (!rerun && next < lab->reruns.count) {
            rerun = lab->reruns.items[next++];
            rerun = rerun->recipe == study->recipes[side] && rerun->trace && !rerun->counted ? rerun : NULL;
        }
        if (!rerun &&
            !(rerun = trials_run(trials, study->recipes[side], trials->steps, "to see whether it recurs")))
            return NULL;
        rerun->counted = true;
        if (lab_reproduces(lab, study->finding->traces[side], rerun, study->origin))
            return rerun;
        if (rerun_falls_short(rerun, study->origin))
            return NULL;
    }
    return NULL;
}

static void add_unfixed(struct trials *trials, struct rerun *rerun)
{
    trials->runs++;
    trials->seconds = rerun->seconds;
    trials->last_steps = rerun->steps;
    if (trials->repeats) {
        trials->differing += trials_differ(trials, trials->firsts[SIDE_A]->trace, rerun->trace);
        lab_release(trials->study->lab, rerun);
        return;
    }
    size_t index = 0;
    while (index < trials->groups.count &&
           trials_differ(trials, trials->groups.items[index].first->trace, rerun->trace))
        index++;
    if (index == trials->groups.count)
        LIST_ADD(trials->groups, (struct group){rerun});
    else
        lab_release(trials->study->lab, rerun);
    trials->groups.items[index].size++;
    unsigned largest = 0;
    for (size_t i = 0; i < trials->groups.count; i++)
        largest = trials->groups.items[i].size > largest ? trials->groups.items[i].size : largest;
    trials->differing = trials->runs - largest;
}

static void forget_unfixed(struct trials *trials)
{
    for (size_t i = 0; i < trials->groups.count; i++)
        lab_release(trials->study->lab, trials->groups.items[i].first);
    trials->groups.count = trials->runs = trials->differing = 0;
}

bool trials_add_unfixed(struct trials *trials)
{
    const struct study *study = trials->study;
    /* A race that is rare in the origin's step has more chances in a longer run. */
    if (!trials->repeats && trials->runs == RUNS_BEFORE_LONGER &&
        trials->differing < RUNS_BEFORE_LONGER / 2 && trials->steps != trials->horizon) {
        forget_unfixed(trials);
        trials->steps = trials->horizon;
    }
    enum side side = trials->repeats ? SIDE_B : trials->runs % SIDES;
    struct rerun *rerun = trials_run(trials, study->recipes[side], trials->steps, "without the fix");
    if (!rerun || rerun_falls_short(rerun, study->origin))
        return false;
    add_unfixed(trials, rerun);
    return true;
}

static long find_horizon(const struct study *study, long least)
{
    double seconds = study->recipes[SIDE_B]->seconds;
    if (least == 0 || seconds <= HORIZON_SECONDS)
        return 0;
    long steps = (long)(study->lab->finding->steps * (HORIZON_SECONDS / seconds));
    return steps > least ? steps : least;
}

bool trials_begin(struct trials *trials, const struct study *study)
{
    *trials = (struct trials){study, origin_steps(study->finding, study->origin)};
    trials->horizon = find_horizon(study, trials->steps);
    trials->repeats = true;
    for (int side = 0; side < SIDES; side++) {
        struct rerun *first = trials->firsts[side] = first_rerun(trials, side);
        if (!first)
            return false;
        first->kept = true;
        trials->repeats &= !trials_differ(trials, study->finding->traces[side], first->trace);
    }
    trials->repeats &= (levers_between_runs(study).count > 0 || study->origin->crossed) &&
                       trials_differ(trials, trials->firsts[SIDE_A]->trace, trials->firsts[SIDE_B]->trace);
    for (int side = trials->repeats ? SIDE_B : SIDE_A; side < SIDES; side++)
        add_unfixed(trials, trials->firsts[side]);
    return true;
}

void trials_end(struct trials *trials)
{
    forget_unfixed(trials);
    free(trials->groups.items);
}

bool trials_recur(struct trials *trials)
{
    for (int i = SIDES; trials->differing == 0 && i < MOST_WITHOUT_RECURRENCE && trials_add_unfixed(trials);
         i++)
        continue;
    return trials->differing > 0;
}

bool trials_repeat_again(struct trials *trials)
{
    const struct study *study = trials->study;
    for (int i = 0; i < FURTHER_REPEATS * SIDES && trials->repeats; i++) {
        struct rerun *rerun =
            trials_run(trials, study->recipes[i % SIDES], trials->steps, "to see whether it repeats");
        if (!rerun || rerun_falls_short(rerun, study->origin))
            return false;
        trials->repeats = !trials_differ(trials, trials->firsts[i % SIDES]->trace, rerun->trace);
        lab_release(study->lab, rerun);
    }
    if (!trials->repeats)
        forget_unfixed(trials);
    return trials->repeats;
}
