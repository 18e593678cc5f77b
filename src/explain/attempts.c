/* The runs in which levers are in force. */
#include "explain/trials.h"

enum {
    RUNS_TO_SEE_VARIATION = 4,
    MOST_IN_ARM = 20,
    SHORT_SECONDS = 30
};

static const double enough_luck = 0.01;

/* The chance that all of `differing` runs are among the `unfixed`, and none among the `fixed`, if the fix
 * does nothing: Fisher's exact test. */
static double trials_luck(unsigned fixed, unsigned unfixed, unsigned differing)
{
    double luck = 1;
    for (unsigned i = 0; i < differing; i++)
        luck *= (double)(unfixed - i) / (fixed + unfixed - i);
    return luck;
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
        struct rerun *first = trials_run(trials, recipe, trials->steps, "to see whether it repeats");
        for (int i = 1; first && i < RUNS_TO_SEE_VARIATION && !varies; i++) {
            struct rerun *rerun = trials_run(trials, recipe, trials->steps, "to see whether it repeats");
            varies = rerun && trials_differ(trials, first->trace, rerun->trace);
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
                           : trials_run(trials, recipe, trials->steps, trying(trials, levers));
        reached = reruns[side] && !rerun_falls_short(reruns[side], study->origin);
        if (reruns[side] && !reached) {
            reruns[side]->kept = true;
            trials->failed = reruns[side];
        }
    }
    bool cured = reached && !trials_differ(trials, reruns[SIDE_A]->trace, reruns[SIDE_B]->trace);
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
    struct rerun *rerun = trials_run(trials, recipe, trials->steps, "run A with some settings of B");
    bool provoked = rerun && !rerun_falls_short(rerun, study->origin) &&
                    trials_differ(trials, trials->firsts[SIDE_A]->trace, rerun->trace);
    lab_release(study->lab, rerun);
    return provoked;
}

static struct rerun *run_fixed(struct trials *trials, struct attempt *attempt, enum side side, long steps)
{
    struct rerun *rerun = trials_run(trials, attempt->recipes[side], steps, trying(trials, attempt->levers));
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
    if (trials_differ(trials, reference, rerun->trace)) {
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
        if (fixed_next ? !add_fixed(trials, &attempt, reference) : !trials_add_unfixed(trials))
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
