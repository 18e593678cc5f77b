#include "explain/prove.h"

#include "util/words.h"

struct inquest {
    struct trials trials;
    const struct study *study;
    struct attempt attempt; /* the last */
    const char *failures;   /* what was tried in vain */
    bool doubtful;          /* the fix holds, but does not tell the cause */
};

static void note_failure(struct inquest *inquest, const char *what, const struct rerun *failed)
{
    struct arena *arena = inquest->study->lab->arena;
    const char *text = failed ? arena_format(arena, "with %s the command %s (see %s)", what,
                                             rerun_describe_ending(arena, failed), failed->log)
                              : arena_format(arena, "with %s the runs still differed here", what);
    if (!inquest->failures || !strstr(inquest->failures, text))
        inquest->failures = words_join(arena, inquest->failures, "; ", text);
}

/* Returns whether there is no more to try. */
static bool attempt_fix(struct inquest *inquest, struct levers levers)
{
    struct attempt *attempt = &inquest->attempt;
    *attempt = trials_verify(&inquest->trials, levers);
    if (attempt->outcome == FIX_FAILED)
        note_failure(inquest, levers_describe_applied(inquest->study, levers), attempt->failed);
    return attempt->outcome != FIX_FAILED;
}

/* Leaves in `levers` those that may still be of use together. */
static bool attempt_suspects(struct inquest *inquest, struct levers *levers, size_t suspects)
{
    struct levers usable = {0};
    for (size_t i = 0; i < levers->count; i++) {
        struct levers one = levers_part(*levers, i, i + 1);
        if (i < suspects && attempt_fix(inquest, one))
            return true;
        if (i >= suspects || !inquest->attempt.failed)
            usable = levers_join(inquest->study->lab->arena, usable, one);
    }
    *levers = usable;
    return false;
}

static struct levers only(struct arena *arena, struct levers levers, bool (*keeps)(const struct lever *))
{
    struct levers kept = {0};
    for (size_t i = 0; i < levers.count; i++)
        if (keeps(&levers.items[i]))
            kept = levers_join(arena, kept, levers_part(levers, i, i + 1));
    return kept;
}

/* Whether it can be set alike in both runs, and leave each the run that its owner meant. */
static bool is_setting(const struct lever *lever)
{
    return lever->kind == LEVER_VARIABLE || lever->kind == LEVER_CPUS || lever->kind == LEVER_PINS;
}

static bool is_difference(const struct lever *lever)
{
    return !lever->intervention;
}

static bool ends_races(const struct lever *lever)
{
    return lever->intervention && lever->intervention->cause == CAUSE_RACE;
}

static bool leaves_races(const struct lever *lever)
{
    return !ends_races(lever);
}

/* A pin that the program cannot run with must not spoil the others. */
static bool cure_together(struct inquest *inquest, struct levers *levers)
{
    struct trials *trials = &inquest->trials;
    struct lab *lab = inquest->study->lab;
    while (!trials_cure(trials, *levers)) {
        if (lab->stopped)
            return false;
        note_failure(inquest, levers_describe_applied(inquest->study, *levers), trials->failed);
        struct levers gentle = only(lab->arena, *levers, leaves_races);
        if (!trials->failed || gentle.count == levers->count)
            return false;
        *levers = gentle;
    }
    return true;
}

/* A rare difference passes a quick try by luck, so each lever takes the whole test. */
static bool attempt_each(struct inquest *inquest, struct levers levers)
{
    struct arena *arena = inquest->study->lab->arena;
    struct levers gentle = only(arena, levers, leaves_races);
    const struct attempt together = trials_verify(&inquest->trials, gentle);
    if (together.outcome == FIX_FAILED)
        note_failure(inquest, levers_describe_applied(inquest->study, gentle), together.failed);
    levers = together.outcome == FIX_FAILED ? only(arena, levers, ends_races) : gentle;
    for (size_t i = 0; i < levers.count && !inquest->study->lab->stopped; i++)
        if (attempt_fix(inquest, levers_part(levers, i, i + 1)))
            return true;
    return inquest->study->lab->stopped != NULL;
}

/* For levers that are a cure together. Returns whether there is no more to try. */
static bool attempt_fewest(struct inquest *inquest, struct levers levers)
{
    struct lab *lab = inquest->study->lab;
    levers = levers_minimize(lab->arena, levers, trials_cure, &inquest->trials);
    return lab->stopped || attempt_fix(inquest, levers);
}

/* What ends a race can hide other causes too: PyTorch's deterministic mode fills fresh memory, and on one
 * thread the heap has one history and the other threads' generators are not drawn from. */
static bool race_is_something_else(struct inquest *inquest, struct levers levers)
{
    const struct origin *origin = inquest->study->origin;
    if (origin->cause != CAUSE_RACE || origin->proof.confirmed || op_has_fact(origin->at.op->info, FACT_RACY))
        return false;
    levers = only(inquest->study->lab->arena, levers, leaves_races);
    return trials_verify(&inquest->trials, levers).outcome == FIX_VERIFIED && attempt_fewest(inquest, levers);
}

/* One thread also ends the difference between two thread counts, which is no race. */
static void doubt_race(struct inquest *inquest)
{
    const struct study *study = inquest->study;
    struct arena *arena = study->lab->arena;
    struct levers *levers = &inquest->attempt.levers, others = only(arena, *levers, leaves_races);
    if (others.count == levers->count || study->origin->proof.confirmed ||
        levers_between_runs(study).count == 0 || trials_one_varies(&inquest->trials, others))
        return;
    struct lever *items = arena_copy(arena, levers->items, levers->count * sizeof *items);
    for (size_t i = 0; i < levers->count; i++)
        items[i].intervention =
            ends_races(&items[i]) ? intervention_without_race(items[i].intervention) : items[i].intervention;
    levers->items = items;
    /* The runs that would have told were not made. */
    inquest->doubtful = study->lab->stopped;
}

static void prove_variation(struct inquest *inquest)
{
    struct trials *trials = &inquest->trials;
    struct arena *arena = inquest->study->lab->arena;
    size_t suspects;
    struct levers levers = levers_that_intervene(inquest->study, false, &suspects);
    if (!race_is_something_else(inquest, levers) && !attempt_suspects(inquest, &levers, suspects)) {
        levers = levers_join(arena, levers, only(arena, levers_between_runs(inquest->study), is_setting));
        bool rare = trials->groups.count < trials->runs;
        bool done = rare && attempt_each(inquest, levers);
        if (!done && cure_together(inquest, &levers) && !attempt_fewest(inquest, levers) && !rare)
            attempt_each(inquest, levers);
    }
    if (inquest->attempt.outcome != FIX_VERIFIED)
        return;
    doubt_race(inquest);
    struct levers differences = only(arena, inquest->attempt.levers, is_difference);
    if (differences.count == inquest->attempt.levers.count)
        judge_differences(trials, differences, differences);
}

/* Unless the traces show a cause that is no matter of chance, one repetition may have been luck. */
static bool surely_repeats(struct trials *trials)
{
    switch (trials->study->origin->cause) {
    case CAUSE_UNKNOWN:
    case CAUSE_RACE:
    case CAUSE_OP_ORDER:
    case CAUSE_INPUT_DATA:
    case CAUSE_UNINITIALIZED:
        return trials_repeat_again(trials);
    default:
        return true;
    }
}

/* Where two settings must meet for the runs to part, making either alike is a cure, but both are the cause.
 */
static struct levers find_provocation(struct trials *trials, struct levers cure, struct levers all)
{
    if (cure.count == all.count || trials_provoke(trials, cure))
        return cure;
    return levers_minimize(trials->study->lab->arena, all, trials_provoke, trials);
}

static void prove_difference(struct inquest *inquest)
{
    struct trials *trials = &inquest->trials;
    const struct study *study = inquest->study;
    struct arena *arena = study->lab->arena;
    size_t suspects;
    struct levers removals = levers_that_intervene(study, true, &suspects);
    /* A variable that differs says more about a thread count than a pin does. */
    bool settings_first = study->origin->cause == CAUSE_REDUCTION_ORDER;
    if (!settings_first && attempt_suspects(inquest, &removals, suspects))
        return;
    if (levers_between_runs(study).count == 0)
        return;
    struct levers all = levers_between_runs(study), cure = levers_minimize(arena, all, trials_cure, trials);
    struct levers provocation = find_provocation(trials, cure, all);
    if (study->lab->stopped)
        return;
    /* A setting that brings out a stray write is no fix for it. */
    if (only(arena, cure, is_setting).count == cure.count && study->origin->cause != CAUSE_CORRUPTION) {
        attempt_fix(inquest, cure);
        if (inquest->attempt.outcome == FIX_FAILED && !inquest->attempt.failed)
            trials_repeat_again(trials);
        if (inquest->attempt.outcome != FIX_VERIFIED)
            return;
    } else if (!surely_repeats(trials)) {
        return;
    }
    judge_differences(trials, cure, provocation);
    if (inquest->attempt.outcome != FIX_VERIFIED && settings_first)
        attempt_suspects(inquest, &removals, suspects);
}

struct attempt prove_origin(const struct study *study)
{
    struct inquest inquest = {.study = study};
    struct proof *proof = &study->origin->proof;
    if (trials_begin(&inquest.trials, study)) {
        judge_solo(study);
        if (inquest.trials.repeats)
            prove_difference(&inquest);
        if (!inquest.trials.repeats && trials_recur(&inquest.trials))
            prove_variation(&inquest);
        else if (!inquest.trials.repeats)
            judge_no_recurrence(&inquest.trials);
    }
    const struct attempt *attempt = &inquest.attempt;
    if (attempt->outcome == FIX_VERIFIED || attempt->outcome == FIX_UNDECIDED)
        judge_attempt(&inquest.trials, attempt);
    if (attempt->outcome == FIX_VERIFIED)
        measure_price(&inquest.trials, attempt, proof);
    if (attempt->outcome == FIX_VERIFIED && inquest.trials.horizon)
        lab_caution(study->lab, "the runs with a fix went no further than %ld steps", inquest.trials.horizon);
    judge_size(study);
    proof->confirmed &= !inquest.doubtful;
    if (!proof->confirmed && attempt->outcome != FIX_VERIFIED)
        judge_lost_input(study);
    proof->fix = attempt->outcome;
    proof->failures = inquest.failures;
    trials_end(&inquest.trials);
    return *attempt;
}
