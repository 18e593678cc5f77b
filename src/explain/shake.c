#include "explain/shake.h"

#include "bisect/facts.h"
#include "explain/factors.h"
#include "report/terminal.h"
#include "util/words.h"

enum {
    MOST_CONTROLS = 7,
    RACE_TRIALS = 3,
    ROUNDS_WITHOUT_CLUE = 4
};

struct shaking {
    struct lab *lab;
    const struct recipe *recipe;
    const struct trace *plain;
    struct finding *findings[SHAKE_FACTORS]; /* for each factor that matters; its first origin is the one */
    struct finding *unsteady;                /* two plain runs that differ after all */
};

static struct rerun *run(struct shaking *shaking, const struct recipe *recipe, const char *how, long steps)
{
    const char *purpose = arena_format(shaking->lab->arena, "shaking, %s", how);
    return lab_rerun(shaking->lab, &(struct rerun_request){recipe, purpose, steps, .may_hang = true});
}

static const char *why_not_run(const struct lab *lab)
{
    return lab->stopped ? lab->stopped : "a rerun could not be made";
}

static bool points_at_line(const struct factor *factor, const struct origin *origin)
{
    return origin->entries.count > 0 && factor->entries & 1U << origin->entries.items[0].kind;
}

static bool traces_point_to(const struct factor *factor, const struct origin *origin)
{
    return points_at_line(factor, origin) ||
           (origin->cause == factor->cause &&
            (origin->kind == ORIGIN_COMPUTED || origin->cause == CAUSE_UNINITIALIZED));
}

static void set_cause(const struct factor *factor, struct origin *origin)
{
    if (points_at_line(factor, origin) ||
        (origin->cause == CAUSE_UNINITIALIZED && factor->cause == CAUSE_UNINITIALIZED))
        return;
    origin->cause = factor->cause;
    origin->evidence.count = origin->entries.count = 0;
    origin->fix = factor->fix ? factor->fix : remedy_text(&origin->at, (enum remedy)factor->remedy);
}

/* What the runs of one variation show among themselves. */
enum repetition {
    REPETITION_UNKNOWN,
    REPETITION_SAME,
    REPETITION_RACES,
    REPETITION_UNSTEADY
};

static enum repetition repeat(struct shaking *shaking, const struct variation *variation,
                              const struct finding *finding, struct origin *origin)
{
    for (int i = 0; i < (variation->may_race ? RACE_TRIALS : 1); i++) {
        struct rerun *again = run(shaking, variation->recipe, variation->text, origin_steps(finding, origin));
        if (!again || !rerun_reaches(again, origin))
            return REPETITION_UNKNOWN;
        const struct finding *between = lab_compare(shaking->lab, finding->traces[SIDE_B], again->trace);
        const struct origin *own = origin_find(between, origin);
        if (own && own->cause == CAUSE_RACE && variation->may_race) {
            origin->fix = own->fix;
            return REPETITION_RACES;
        }
        if (own || origin_earlier(between, origin, finding))
            return REPETITION_UNSTEADY;
    }
    return REPETITION_SAME;
}

/* Threads that draw numbers or fetch data change a value in other ways than by the order of a sum, and other
 * data cannot make an op give another result for the same inputs. */
static bool fits(const struct origin *origin, enum repetition repetition)
{
    if (origin->cause == CAUSE_RACE)
        return repetition == REPETITION_RACES;
    if (origin->cause == CAUSE_REDUCTION_ORDER)
        return origin->kind == ORIGIN_COMPUTED;
    return origin->cause != CAUSE_INPUT_DATA || origin->kind != ORIGIN_COMPUTED;
}

/* Whether a plain run after the varied one is still as before. */
static bool control_agrees(struct shaking *shaking, const struct finding *finding)
{
    const struct origin *origin = finding->origins.items;
    struct rerun *control = run(shaking, shaking->recipe, "as at first", origin_steps(finding, origin));
    struct finding *drift = control ? lab_compare(shaking->lab, shaking->plain, control->trace) : NULL;
    if (drift && drift->verdict == VERDICT_DIVERGED)
        shaking->unsteady = drift;
    return control && rerun_reaches(control, origin);
}

/* Plain runs that each pick their own hash seed need not agree, but some must differ from the varied one. */
static bool control_differs(struct shaking *shaking, const struct finding *finding)
{
    const struct origin *origin = finding->origins.items;
    for (int i = 0; i < MOST_CONTROLS; i++) {
        struct rerun *control = run(shaking, shaking->recipe, "as at first", origin_steps(finding, origin));
        if (!control)
            break;
        if (origin_find(lab_compare(shaking->lab, finding->traces[SIDE_B], control->trace), origin))
            return true;
    }
    return false;
}

/* A plain run goes between the varied ones, so that a change over time is not taken for the factor's. */
static void confirm(struct shaking *shaking, const struct factor *factor, const struct variation *variation,
                    struct finding *finding, struct shaken *shaken)
{
    struct lab *lab = shaking->lab;
    struct origin *origin = finding->origins.items;
    bool by_luck = factor == factors && strcmp(factor->observe(lab->arena, shaking->plain), "random") == 0;
    bool controlled = (by_luck ? control_differs : control_agrees)(shaking, finding);
    if (by_luck && !controlled && !lab->stopped)
        shaking->unsteady = finding;
    if (shaking->unsteady)
        return;
    enum repetition repetition = repeat(shaking, variation, finding, origin);
    if (repetition == REPETITION_UNSTEADY && by_luck) {
        shaking->unsteady = finding;
        return;
    }
    /* A result with two values follows a factor by chance in one round of four. */
    for (int round = 1; round < ROUNDS_WITHOUT_CLUE && !traces_point_to(factor, origin) && !by_luck &&
                        controlled && repetition == REPETITION_SAME;
         round++) {
        controlled = control_agrees(shaking, finding);
        if (shaking->unsteady)
            return;
        repetition = repeat(shaking, variation, finding, origin);
    }
    enum cause_kind ruled = origin->cause;
    const char *race_fix = origin->fix;
    set_cause(factor, origin);
    if (repetition == REPETITION_RACES || (ruled == CAUSE_RACE && variation->may_race)) {
        origin->cause = CAUSE_RACE;
        origin->fix = race_fix;
    }
    origin->proof.confirmed = fits(origin, repetition) && controlled &&
                              (repetition == REPETITION_SAME || repetition == REPETITION_RACES);
    static const char *const endings[] = {[REPETITION_UNKNOWN] = "",
                                          [REPETITION_SAME] = ", and repeats that way",
                                          [REPETITION_RACES] = ", and changes from run to run",
                                          [REPETITION_UNSTEADY] = ", and does not repeat"};
    LIST_ADD(origin->evidence,
             arena_format(lab->arena, "%s the result is another%s", variation->text, endings[repetition]));
    *shaken = (struct shaken){factor->name, factor->label, SHAKE_DEPENDS, variation->text};
    shaking->findings[factor - factors] = finding;
    /* The other factors need a run to compare with that is the same each time. */
    if (by_luck) {
        shaking->recipe = variation->recipe;
        shaking->plain = finding->traces[SIDE_B];
    }
}

static bool holds(const struct recipe *recipe, const char *pin)
{
    return pin && recipe->pins && strstr(recipe->pins, pin);
}

static const char *describe_doubt(struct arena *arena, const struct variation *variation,
                                  const struct rerun *rerun, const struct finding *finding)
{
    if (!rerun_succeeded(rerun))
        return arena_format(arena, "%s the command %s; its output is in %s", variation->text,
                            rerun_describe_ending(arena, rerun), rerun->log);
    return arena_format(arena, "%s, %s", variation->text,
                        finding->reasons.count ? finding->reasons.items[0] : "the runs cannot be compared");
}

/* "with 1 thread" and "with 3 threads" make "with 1 thread or 3 threads". */
static const char *add_tried(struct arena *arena, const char *tried, const char *text)
{
    size_t shared = 0;
    for (size_t i = 0; tried && tried[i] && tried[i] == text[i]; i++)
        shared = strchr(" =", text[i]) ? i + 1 : shared;
    return words_join(arena, tried, " or ", text + shared);
}

static void shake_factor(struct shaking *shaking, const struct factor *factor, struct shaken *shaken)
{
    struct lab *lab = shaking->lab;
    const char *before = factor->observe(lab->arena, shaking->plain), *tried = NULL, *stuck = NULL;
    for (int i = 0; i < factor->variation_count; i++) {
        struct variation variation = factor->vary(lab->arena, shaking->recipe, shaking->plain, i);
        if (!variation.recipe)
            continue;
        struct rerun *rerun = run(shaking, variation.recipe, variation.text, 0);
        if (!rerun) {
            shaken->detail = why_not_run(lab);
            return;
        }
        struct finding *finding = lab_compare(lab, shaking->plain, rerun->trace);
        const char *after = factor->observe(lab->arena, rerun->trace);
        if (finding->verdict == VERDICT_DIVERGED) {
            confirm(shaking, factor, &variation, finding, shaken);
            return;
        }
        if (finding->verdict != VERDICT_IDENTICAL) {
            shaken->detail = describe_doubt(lab->arena, &variation, rerun, finding);
            return;
        }
        if (after && (!before || strcmp(before, after) != 0))
            tried = add_tried(lab->arena, tried, variation.text);
        else if (after)
            stuck = after;
    }
    shaken->outcome = tried ? SHAKE_INDEPENDENT : SHAKE_NOT_VARIED;
    shaken->detail =
        tried   ? tried
        : stuck ? arena_format(lab->arena, "the program, its command or this machine holds it at %s", stuck)
                : factor->unseen;
}

#define SWAP(a, b)                \
    do {                          \
        __typeof__(a) kept = (a); \
        (a) = (b);                \
        (b) = kept;               \
    } while (0)

/* The lab's finding takes on a comparison's runs and counts, but not yet its origins. */
static void adopt_runs(struct lab *lab, const struct finding *source)
{
    struct finding *finding = lab->finding;
    struct finding *other = bisect(
        source->traces[SIDE_A], source->traces[SIDE_B],
        &(struct bisect_options){lab->options.tolerance, .overview = finding->overview.column_count > 0});
    LIST_ADD(lab->findings, other);
    SWAP(*finding, *other);
    SWAP(finding->arena, other->arena);
    SWAP(finding->explanation, other->explanation);
    SWAP(finding->origins, other->origins);
    finding->origins_left_out = 0;
    /* They are those of the variation, which the report names more shortly. */
    finding->differences.count = 0;
}

static size_t adopt_origin(struct lab *lab, struct finding *source)
{
    if (lab->finding->origins.count == 0)
        adopt_runs(lab, source);
    LIST_ADD(lab->finding->origins, source->origins.items[0]);
    source->origins.items[0] = source->origins.items[--source->origins.count];
    return lab->finding->origins.count - 1;
}

/* What the program can mend comes before rounding, which hardly any program escapes. */
static void conclude(struct shaking *shaking, struct shake *found)
{
    struct lab *lab = shaking->lab;
    if (shaking->unsteady) {
        adopt_origin(lab, shaking->unsteady);
        lab_caution(lab, "the first runs agreed by chance: a later one differs, and no factor explains it");
    }
    for (int rounding = 0; rounding < 2; rounding++) {
        for (size_t i = 0; i < SHAKE_FACTORS; i++) {
            enum cause_kind cause = factors[i].cause;
            if (shaking->findings[i] &&
                rounding == (cause == CAUSE_REDUCTION_ORDER || cause == CAUSE_ALGORITHM_CHOICE))
                found->factors[i].origin = adopt_origin(lab, shaking->findings[i]);
        }
    }
    for (size_t i = 0; i < SHAKE_FACTORS && lab->finding->verdict == VERDICT_IDENTICAL; i++) {
        if (found->factors[i].outcome != SHAKE_UNDECIDED)
            continue;
        lab->finding->verdict = VERDICT_INCONCLUSIVE;
        finding_doubt(lab->finding, "the plain runs agree, but whether they depend on %s is not known",
                      factors[i].label);
    }
    lab->finding->explanation.shake = *found;
}

void shake(struct lab *lab)
{
    struct error error;
    if (lab->finding->verdict != VERDICT_IDENTICAL)
        return;
    const struct trace *plain = lab->finding->traces[SIDE_A];
    struct shaking shaking = {lab, recipe_load(lab->arena, plain, &error), plain};
    struct shake found = {SHAKE_FACTORS};
    if (shaking.recipe)
        print_message("the runs agree; to shake them, this will rerun `%s` about 10 times, and at most %ld "
                      "(--max-runs)",
                      recipe_command(lab->arena, shaking.recipe), lab->options.most_runs);
    for (size_t i = 0; i < SHAKE_FACTORS; i++) {
        struct shaken *shaken = &found.factors[i];
        *shaken = (struct shaken){factors[i].name, factors[i].label, SHAKE_UNDECIDED,
                                  "the program does not repeat as it is"};
        if (!shaking.recipe)
            shaken->detail = arena_format(lab->arena, "%s", error.message);
        else if (holds(shaking.recipe, factors[i].pin))
            *shaken = (struct shaken){factors[i].name, factors[i].label, SHAKE_NOT_VARIED, "--pin holds it"};
        else if (!shaking.unsteady)
            shake_factor(&shaking, &factors[i], shaken);
    }
    conclude(&shaking, &found);
}
