#include "explain/trials.h"

#include "explain/narrow.h"

enum {
    TRIES_TO_REPRODUCE = 3,
    FURTHER_REPEATS = 2,
    RUNS_TO_SEE_VARIATION = 4,
    RUNS_BEFORE_LONGER = 4,
    MOST_WITHOUT_RECURRENCE = 10,
    MOST_IN_ARM = 20,
    LATE_STEP = 100,
    SHORT_SECONDS = 30,
    HORIZON_SECONDS = 600
};

static const double enough_luck = 0.01;

double trials_luck(unsigned fixed, unsigned unfixed, unsigned differing)
{
    double luck = 1;
    for (unsigned i = 0; i < differing; i++)
        luck *= (double)(unfixed - i) / (fixed + unfixed - i);
    return luck;
}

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
static struct rerun *run(const struct trials *trials, const struct recipe *recipe, long steps,
                         const char *purpose)
{
    const struct study *study = trials->study;
    bool changed = recipe != study->recipes[SIDE_A] && recipe != study->recipes[SIDE_B];
    if (steps && steps != trials->horizon && is_late(study))
        recipe =
            recipe_with_window(study->lab->arena, recipe, study->origin->at.step - 1, (uint32_t)steps - 1);
    return lab_rerun(study->lab, &(struct rerun_request){recipe, purpose, steps, .may_hang = changed});
}

static bool differ_at_origin(const struct trials *trials, const struct trace *a, const struct trace *b)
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
        if (!rerun && !(rerun = run(trials, study->recipes[side], trials->steps, "to see whether it recurs")))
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
        trials->differing += differ_at_origin(trials, trials->firsts[SIDE_A]->trace, rerun->trace);
        lab_release(trials->study->lab, rerun);
        return;
    }
    size_t index = 0;
    while (index < trials->groups.count &&
           differ_at_origin(trials, trials->groups.items[index].first->trace, rerun->trace))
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

static bool run_unfixed(struct trials *trials)
{
    const struct study *study = trials->study;
    /* A race that is rare in the origin's step has more chances in a longer run. */
    if (!trials->repeats && trials->runs == RUNS_BEFORE_LONGER &&
        trials->differing < RUNS_BEFORE_LONGER / 2 && trials->steps != trials->horizon) {
        forget_unfixed(trials);
        trials->steps = trials->horizon;
    }
    enum side side = trials->repeats ? SIDE_B : trials->runs % SIDES;
    struct rerun *rerun = run(trials, study->recipes[side], trials->steps, "without the fix");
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
    /* These runs must then be alike, as they also give the price. */
    if (study->recipes[SIDE_B]->steps && study->recipes[SIDE_B]->seconds <= SHORT_SECONDS)
        trials->steps = 0;
    trials->repeats = true;
    for (int side = 0; side < SIDES; side++) {
        struct rerun *first = trials->firsts[side] = first_rerun(trials, side);
        if (!first)
            return false;
        first->kept = true;
        trials->repeats &= !differ_at_origin(trials, study->finding->traces[side], first->trace);
    }
    trials->repeats &= (levers_between_runs(study).count > 0 || study->origin->crossed) &&
                       differ_at_origin(trials, trials->firsts[SIDE_A]->trace, trials->firsts[SIDE_B]->trace);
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
    for (int i = SIDES; trials->differing == 0 && i < MOST_WITHOUT_RECURRENCE && run_unfixed(trials); i++)
        continue;
    return trials->differing > 0;
}

bool trials_repeat_again(struct trials *trials)
{
    const struct study *study = trials->study;
    for (int i = 0; i < FURTHER_REPEATS * SIDES && trials->repeats; i++) {
        struct rerun *rerun =
            run(trials, study->recipes[i % SIDES], trials->steps, "to see whether it repeats");
        if (!rerun || rerun_falls_short(rerun, study->origin))
            return false;
        trials->repeats = !differ_at_origin(trials, trials->firsts[i % SIDES]->trace, rerun->trace);
        lab_release(study->lab, rerun);
    }
    if (!trials->repeats)
        forget_unfixed(trials);
    return trials->repeats;
}

static const struct recipe *with_levers(const struct trials *trials, struct levers levers, enum side side)
{
    const struct study *study = trials->study;
    return levers_apply(study->lab->arena, levers, study->recipes[side], study->recipes[SIDE_A]);
}

static const char *trying(const struct trials *trials, struct levers levers)
{
    enum {
        MOST_NAMED = 3
    };
    struct arena *arena = trials->study->lab->arena;
    return levers.count > MOST_NAMED
               ? arena_format(arena, "with %zu changes", levers.count)
               : arena_format(arena, "with %s", levers_describe_applied(trials->study, levers));
}

bool trials_one_varies(struct trials *trials, struct levers levers)
{
    const struct study *study = trials->study;
    bool varies = levers.count == 0 && trials->groups.count > SIDES;
    for (int side = SIDES - 1; side >= 0 && !varies; side--) {
        const struct recipe *recipe = with_levers(trials, levers, side);
        struct rerun *first = run(trials, recipe, trials->steps, "to see whether it repeats");
        for (int i = 1; first && i < RUNS_TO_SEE_VARIATION && !varies; i++) {
            struct rerun *rerun = run(trials, recipe, trials->steps, "to see whether it repeats");
            varies = rerun && differ_at_origin(trials, first->trace, rerun->trace);
            lab_release(study->lab, rerun);
        }
        lab_release(study->lab, first);
    }
    return varies;
}

bool trials_cure(void *context, struct levers levers)
{
    struct trials *trials = context;
    trials->failed = NULL;
    const struct study *study = trials->study;
    struct rerun *reruns[SIDES] = {0};
    bool reached = true;
    for (int side = 0; side < SIDES && reached; side++) {
        const struct recipe *recipe = with_levers(trials, levers, side);
        reruns[side] = recipe == study->recipes[side]
                           ? trials->firsts[side]
                           : run(trials, recipe, trials->steps, trying(trials, levers));
        reached = reruns[side] && !rerun_falls_short(reruns[side], study->origin);
        if (reruns[side] && !reached) {
            reruns[side]->kept = true;
            trials->failed = reruns[side];
        }
    }
    bool cured = reached && !differ_at_origin(trials, reruns[SIDE_A]->trace, reruns[SIDE_B]->trace);
    for (int side = 0; side < SIDES; side++)
        lab_release(study->lab, reruns[side]);
    return cured;
}

bool trials_provoke(void *context, struct levers levers)
{
    struct trials *trials = context;
    const struct study *study = trials->study;
    const struct recipe *recipe =
        levers_apply(study->lab->arena, levers, study->recipes[SIDE_A], study->recipes[SIDE_B]);
    struct rerun *rerun = run(trials, recipe, trials->steps, "run A with some settings of B");
    bool provoked = rerun && !rerun_falls_short(rerun, study->origin) &&
                    differ_at_origin(trials, trials->firsts[SIDE_A]->trace, rerun->trace);
    lab_release(study->lab, rerun);
    return provoked;
}

static struct rerun *run_fixed(struct trials *trials, struct attempt *attempt, enum side side, long steps)
{
    struct rerun *rerun = run(trials, attempt->recipes[side], steps, trying(trials, attempt->levers));
    if (rerun && (rerun_falls_short(rerun, trials->study->origin) ||
                  (!rerun_succeeded(rerun) && trials->study->finding->reasons.count == 0 &&
                   !trials->study->finding->by_name.one_failed))) {
        rerun->kept = true;
        attempt->failed = rerun;
        attempt->outcome = FIX_FAILED;
        return NULL;
    }
    return rerun;
}

static bool add_fixed(struct trials *trials, struct attempt *attempt, const struct trace *reference)
{
    struct lab *lab = trials->study->lab;
    const struct recipe *recipe = trials->study->recipes[SIDE_B];
    /* One pair of long runs looks for what lies behind; the rest only pass the origin. */
    bool far = attempt->runs == 0 || recipe->seconds <= SHORT_SECONDS;
    enum side side = trials->repeats || attempt->runs % SIDES == 0 ? SIDE_B : SIDE_A;
    struct rerun *rerun = run_fixed(trials, attempt, side, far ? trials->horizon : trials->steps);
    if (!rerun)
        return false;
    attempt->runs++;
    if (differ_at_origin(trials, reference, rerun->trace)) {
        attempt->outcome = FIX_FAILED;
    } else {
        struct finding *finding = lab_compare(lab, reference, rerun->trace);

        attempt->identical &= finding->verdict == VERDICT_IDENTICAL;
        attempt->seconds = rerun->steps == trials->last_steps ? rerun->seconds : attempt->seconds;
        rerun->kept = !attempt->behind && finding->verdict == VERDICT_DIVERGED;
        attempt->behind = rerun->kept ? finding : attempt->behind;
    }
    lab_release(lab, rerun);
    return attempt->outcome != FIX_FAILED;
}

struct attempt trials_verify(struct trials *trials, struct levers levers)
{
    const struct study *study = trials->study;
    struct attempt attempt = {levers,
                              {with_levers(trials, levers, SIDE_A), with_levers(trials, levers, SIDE_B)},
                              FIX_UNDECIDED,
                              .luck = 1,
                              .identical = true};
    const struct trace *reference = study->finding->traces[SIDE_A];
    struct rerun *first = NULL;
    if (attempt.recipes[SIDE_A] != study->recipes[SIDE_A]) {
        if (!(first = run_fixed(trials, &attempt, SIDE_A, trials->horizon)))
            return attempt;
        reference = first->trace;
    }
    while (attempt.luck >= enough_luck && attempt.runs < MOST_IN_ARM) {
        bool fixed_next = attempt.runs < trials->runs;
        if (fixed_next ? !add_fixed(trials, &attempt, reference) : !run_unfixed(trials))
            break;
        attempt.luck = trials_luck(attempt.runs + !trials->repeats, trials->runs, trials->differing);
    }
    if (attempt.outcome != FIX_FAILED && attempt.luck < enough_luck)
        attempt.outcome = FIX_VERIFIED;
    if (first) {
        first->kept = attempt.behind != NULL;
        lab_release(study->lab, first);
    }
    return attempt;
}
