#include "explain/prove.h"

#include "util/text.h"
#include "util/words.h"

__attribute__((format(printf, 3, 4))) static void add_evidence(const struct study *study,
                                                               struct origin *origin, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    const char *text = arena_vformat(study->lab->arena, format, arguments);
    va_end(arguments);
    LIST_ADD(origin->evidence, text);
}

/* What argued for another cause no longer holds. */
static void overrule(struct origin *origin, enum cause_kind cause, const char *fix)
{
    origin->evidence.count = 0;
    origin->cause = cause;
    origin->fix = fix;
    origin->proof.confirmed = false;
}

void judge_solo(const struct study *study)
{
    struct origin *origin = study->origin;
    const struct solo *solo = &origin->solo;
    bool on_gpu = origin->at.op->place;
    if (origin->kind != ORIGIN_COMPUTED || solo->results < 2 || (!on_gpu && solo->single_results != 1))
        return;
    if (origin->cause != CAUSE_RACE)
        overrule(origin, CAUSE_RACE, remedy_text(&origin->at, on_gpu ? REMEDY_GPU_RACE : REMEDY_RACE));
    origin->proof.confirmed = true;
    add_evidence(study, origin, "alone, on the same inputs, it gave %u results in %u tries", solo->results,
                 solo->tries);
}

void judge_intervention(const struct study *study, struct origin *origin, const struct intervention *row)
{
    const struct entry *entry = intervention_entry(row, origin);
    const char *fix = entry ? entry_fix(study->lab->arena, entry) : row->fix;
    /* Deterministic modes end autotuning as well, and on one thread ops have one order. */
    bool covers =
        row->cause == CAUSE_RACE && origin->cause == (row->value ? CAUSE_OP_ORDER : CAUSE_ALGORITHM_CHOICE);
    if (!covers && !intervention_suspected(row, origin)) {
        overrule(origin, row->cause,
                 row->cause == CAUSE_RACE && !row->value ? remedy_text(&origin->at, REMEDY_RACE) : fix);
        if (entry)
            add_evidence(study, origin, "%s", entry->text);
    } else if (entry && (origin->cause != row->cause || strcmp(origin->fix, fix) != 0)) {
        overrule(origin, row->cause, fix);
        add_evidence(study, origin, "%s", entry->text);
    }
    /* One thread is tried only after the deterministic mode has failed. */
    const char *one_thread = strstr(origin->fix, "run on one thread"),
               *mode = strstr(origin->fix, "determinis");
    if (row->cause == CAUSE_RACE && row->value && mode)
        origin->fix =
            one_thread && one_thread > mode && !op_is_native(origin->at.op)
                ? arena_format(study->lab->arena, "%s, with no other count set in the code", one_thread)
                : row->fix;
    if (!origin->proof.confirmed)
        add_evidence(study, origin, "%s, the runs agree here", row->effect);
    origin->proof.confirmed = true;
}

static bool names_variable(struct levers levers, const char *key)
{
    for (size_t i = 0; i < levers.count; i++)
        if (levers.items[i].kind == LEVER_VARIABLE && starts_with(key, "env.") &&
            strcmp(key + strlen("env."), levers.items[i].name) == 0)
            return true;
    return false;
}

/* Whether a recorded setting that would make another cause may have come along with the levers, as when a
 * launcher sets the thread count for more than one rank. */
static bool is_confounded(const struct study *study, struct levers cure, struct levers all)
{
    const struct setting_differences *differences = &study->finding->differences;
    for (size_t i = 0; i < differences->count; i++) {
        const char *key = differences->items[i].key;
        enum cause_kind cause = setting_rule(key)->cause;
        if (cause != CAUSE_UNKNOWN && cause != study->origin->cause && !names_variable(all, key) &&
            !names_variable(cure, key))
            return true;
    }
    return false;
}

/* Whether the traces show the cause itself, so that a setting can only be its switch. */
static bool cause_is_seen(const struct origin *origin)
{
    const struct traced_op *op = origin->at.op, *other = origin->counterpart.op;
    if (origin->fused.narrowed && !other)
        return true;
    switch (origin->cause) {
    case CAUSE_WORLD_SIZE:
    case CAUSE_BATCH_SHAPE:
    case CAUSE_CODE_CHANGE:
        return origin->kind == ORIGIN_COMPUTED;
    case CAUSE_ALGORITHM_CHOICE:
        return !other || op->info->name != other->info->name || op->info->kernel != other->info->kernel;
    case CAUSE_PRECISION:
    case CAUSE_CORRUPTION:
        return true;
    default:
        return false;
    }
}

/* The op alone gave each run's bits from that run's settings or shapes, and from nothing else. */
static bool replay_shows_cause(const struct origin *origin)
{
    const struct solo *solo = &origin->solo;
    if (origin->cause == CAUSE_WORLD_SIZE || origin->cause == CAUSE_BATCH_SHAPE)
        return solo->rows > 0 && solo->shows_difference;
    return (origin->cause == CAUSE_REDUCTION_ORDER || origin->cause == CAUSE_ALGORITHM_CHOICE) &&
           solo->faithful && solo->results == 1 && solo->other_results == 1;
}

static const char *fix_by_settings(const struct study *study, struct levers cure, bool keep_old)
{
    struct arena *arena = study->lab->arena;
    const char *names = NULL, *old = study->origin->fix;
    bool named = keep_old;
    for (size_t i = 0; i < cure.count; i++) {
        const struct lever *lever = &cure.items[i];
        names = words_join(arena, names, " and ",
                           lever->kind == LEVER_VARIABLE ? lever->name
                           : lever->kind == LEVER_CPUS   ? "number of CPUs (taskset)"
                                                         : "pins");
        named &= lever->kind == LEVER_VARIABLE && strstr(old, lever->name);
    }
    return named ? old
                 : arena_format(arena, "give both runs the same %s%s%s", names,
                                keep_old ? "; in general, " : "", keep_old ? old : "");
}

static const char *describe_expectation(const struct study *study)
{
    struct arena *arena = study->lab->arena;
    const struct origin *origin = study->origin;
    const struct spread *spread = &origin->spread;
    const char *sizes = NULL;
    if (origin->measurement.differing > 0)
        sizes = arena_format(arena, "up to %.1e an element at this op", origin->measurement.most_absolute);
    const struct growth *last =
        spread->by_step.count ? &spread->by_step.items[spread->by_step.count - 1] : NULL;
    if (last && last->distance > 0)
        sizes = words_join(arena, sizes, ", and ",
                           arena_format(arena, "weights a relative %.1e apart after step %u", last->distance,
                                        last->at.step));
    return arena_format(arena, "no setting makes two %s agree bit for bit; expect %s",
                        origin->cause == CAUSE_WORLD_SIZE ? "world sizes" : "batch sizes",
                        sizes ? sizes : "a difference in the last bits, which later ops may enlarge");
}

/* Code that no probe sees can do anything with a thread count, such as give each thread a generator. */
static bool is_more_than_rounding(const struct origin *origin, enum cause_kind cause)
{
    static const double share = 0.05;
    const struct measurement *measurement = &origin->measurement;
    return cause == CAUSE_REDUCTION_ORDER && measurement->of_input && measurement->differing > 0 &&
           (!measurement->real || measurement->most_absolute > share * measurement->largest);
}

void judge_size(const struct study *study)
{
    struct origin *origin = study->origin;
    if (!origin->proof.confirmed || !is_more_than_rounding(origin, origin->cause))
        return;
    origin->proof.confirmed = false;
    add_evidence(
        study, origin,
        "but the values are further apart than rounding leaves them: see whether each thread has its "
        "own generator or share of the data");
}

void judge_lost_input(const struct study *study)
{
    for (int side = 0; side < SIDES && !study->lab->options.input; side++)
        if (study->recipes[side]->piped)
            lab_caution(
                study->lab,
                "the reruns had an empty standard input, where a traced run had a pipe: if the program "
                "reads it, trace with < FILE");
}

void judge_differences(const struct trials *trials, struct levers cure, struct levers provocation)
{
    const struct study *study = trials->study;
    struct arena *arena = study->lab->arena;
    struct origin *origin = study->origin;
    struct levers all = levers_between_runs(study);
    enum cause_kind implied = CAUSE_UNKNOWN;
    bool settings_only = origin->cause != CAUSE_CORRUPTION;
    for (size_t i = 0; i < cure.count; i++) {
        enum cause_kind cause = lever_cause(arena, &cure.items[i]);
        implied = implied == CAUSE_UNKNOWN || cause == origin->cause ? cause : implied;
        settings_only &= cure.items[i].kind <= LEVER_PINS;
    }
    bool overruled = settings_only && implied != CAUSE_UNKNOWN && implied != origin->cause &&
                     !cause_is_seen(origin) && origin->cause != CAUSE_UNINITIALIZED &&
                     (origin->cause != CAUSE_RNG || implied != CAUSE_REDUCTION_ORDER) &&
                     !is_more_than_rounding(origin, implied);
    const char *fix = settings_only
                          ? fix_by_settings(study, cure, !overruled && origin->cause != CAUSE_UNKNOWN)
                          : origin->fix;
    if (overruled)
        overrule(origin, implied, fix);
    origin->fix = fix;
    origin->proof.confirmed =
        origin->cause != CAUSE_UNKNOWN &&
        (implied == origin->cause ||
         ((cause_is_seen(origin) || replay_shows_cause(origin)) && !is_confounded(study, cure, all)));
    origin->proof.settings = arena_allocate(arena, provocation.count + 1, sizeof *origin->proof.settings);
    for (size_t i = 0; i < provocation.count; i++)
        origin->proof.settings[i] = lever_name(&provocation.items[i]);

    const char *deciding = levers_describe(study, provocation);
    add_evidence(study, origin, "%s%s", trials->repeats ? "each run repeats itself, and " : "",
                 all.count == provocation.count
                     ? arena_format(arena, "they differ only in %s", deciding)
                     : arena_format(arena, "of the %zu ways in which they differ, it takes only %s",
                                    all.count, deciding));
    if (origin->cause == CAUSE_CORRUPTION)
        origin->fix =
            "it recurs, so software does it and not the hardware: find the code outside the framework "
            "(a NumPy view, an extension) that writes to the tensor's memory";
    if (origin->kind == ORIGIN_COMPUTED && origin->measurement.rounding != ROUNDING_BEYOND &&
        study->finding->tolerance == 0 &&
        (origin->cause == CAUSE_WORLD_SIZE || origin->cause == CAUSE_BATCH_SHAPE))
        origin->proof.expected = describe_expectation(study);
}

void judge_attempt(const struct trials *trials, const struct attempt *attempt)
{
    const struct study *study = trials->study;
    struct proof *proof = &study->origin->proof;
    for (size_t i = 0; i < attempt->levers.count && attempt->outcome == FIX_VERIFIED; i++) {
        if (attempt->levers.items[i].intervention) {
            judge_intervention(study, study->origin, attempt->levers.items[i].intervention);
            break;
        }
    }
    if (attempt->runs == 0)
        return;
    proof->applied = levers_describe_applied(study, attempt->levers);
    proof->against_a = trials->repeats;
    proof->identical = attempt->identical;
    proof->fixed_runs = attempt->runs + !trials->repeats;
    proof->unfixed_runs = trials->runs;
    proof->unfixed_differing = trials->differing;
    proof->unfixed_results = (unsigned)trials->groups.count;
    proof->luck = attempt->luck;
}

void judge_no_recurrence(const struct trials *trials)
{
    const struct study *study = trials->study;
    struct origin *origin = study->origin;
    if (study->lab->stopped)
        return;
    add_evidence(study, origin, "it did not recur in %s, so no fix could be tried",
                 words_count(study->lab->arena, trials->runs, "rerun"));
    if (origin->cause == CAUSE_CORRUPTION)
        origin->fix =
            "test the hardware of the machine that made this trace, its memory first; or else look for a "
            "thread or an extension that only now and then writes to the tensor";
}
