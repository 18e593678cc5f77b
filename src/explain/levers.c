#include "explain/levers.h"

#include "bisect/settings.h"
#include "job/pins.h"
#include "job/variables.h"
#include "util/hash.h"
#include "util/text.h"
#include "util/words.h"

/* A shell sets these anew for every command. */
static const char *const shell_variables[] = {"_", "PWD", "OLDPWD", "SHLVL"};

struct levers levers_join(struct arena *arena, struct levers a, struct levers b)
{
    struct lever *items = arena_allocate(arena, a.count + b.count + 1, sizeof *items);
    for (size_t i = 0; i < a.count + b.count; i++)
        items[i] = i < a.count ? a.items[i] : b.items[i - a.count];
    return (struct levers){items, a.count + b.count};
}

static const struct recipe *apply(struct arena *arena, const struct lever *lever, const struct recipe *recipe,
                                  const struct recipe *donor)
{
    if (lever->kind == LEVER_PIN)
        return recipe_with_pin(arena, recipe, lever->name);
    if (lever->kind == LEVER_VARIABLE)
        return recipe_with_variable(arena, recipe, lever->name,
                                    lever->intervention ? lever->intervention->value
                                                        : recipe_variable(donor, lever->name));
    if (lever->kind == LEVER_AFRESH) {
        struct recipe *afresh = recipe_copy(arena, recipe);
        afresh->afresh = true;
        return afresh;
    }
    if (recipe == donor)
        return recipe;
    struct recipe *changed = recipe_copy(arena, recipe);
    changed->cpus = lever->kind == LEVER_CPUS ? donor->cpus : recipe->cpus;
    changed->pins = lever->kind == LEVER_PINS ? donor->pins : recipe->pins;
    changed->input = lever->kind == LEVER_INPUT ? donor->input : recipe->input;
    changed->command = lever->kind == LEVER_COMMAND ? donor->command : recipe->command;
    if (lever->kind != LEVER_DIRECTORY)
        return changed;
    changed->directory = donor->directory;
    return recipe_with_variable(arena, changed, "PWD", recipe_variable(donor, "PWD"));
}

const struct recipe *levers_apply(struct arena *arena, struct levers levers, const struct recipe *recipe,
                                  const struct recipe *donor)
{
    for (size_t i = 0; i < levers.count; i++)
        recipe = apply(arena, &levers.items[i], recipe, donor);
    return recipe;
}

static const char *variable_key(struct arena *arena, const char *name)
{
    return arena_format(arena, "env.%s", name);
}

enum cause_kind lever_cause(struct arena *arena, const struct lever *lever)
{
    if (lever->kind == LEVER_VARIABLE)
        return setting_rule(variable_key(arena, lever->name))->cause;
    return lever->kind == LEVER_CPUS ? CAUSE_REDUCTION_ORDER : CAUSE_UNKNOWN;
}

static bool is_shells(const char *name)
{
    for (size_t i = 0; i < COUNT_OF(shell_variables); i++)
        if (strcmp(name, shell_variables[i]) == 0)
            return true;
    return false;
}

struct ranked {
    struct lever lever;
    int rank;
    size_t position;
};

struct ranking {
    const struct study *study;
    LIST(struct ranked) levers;
};

static void add_difference(struct ranking *ranking, struct lever lever)
{
    const struct origin *origin = ranking->study->origin;
    enum cause_kind cause = lever_cause(ranking->study->lab->arena, &lever);
    int rank = lever.kind == LEVER_VARIABLE && strstr(origin->fix, lever.name) ? 0
               : cause != CAUSE_UNKNOWN                                        ? 1 + (cause != origin->cause)
               : lever.kind != LEVER_VARIABLE                                  ? 3
                                                                               : 4;
    LIST_ADD(ranking->levers, (struct ranked){lever, rank, ranking->levers.count});
}

static int by_rank(const void *left, const void *right)
{
    const struct ranked *a = left, *b = right;
    return a->rank != b->rank ? COMPARE(a->rank, b->rank) : COMPARE(a->position, b->position);
}

/* How much is recorded changes no result. */
static bool says_extent(const char *name)
{
    for (int i = 0; i < EXTENT_SETTINGS; i++)
        if (strcmp(name, extent_names[i].variable) == 0)
            return true;
    return strcmp(name, VARIABLE_MAX_SIZE) == 0;
}

static void add_variables(struct ranking *ranking, enum side side)
{
    const struct recipe *own = ranking->study->recipes[side], *other = ranking->study->recipes[!side];
    for (char *const *entry = own->environment; *entry; entry++) {
        const char *name =
            arena_format(ranking->study->lab->arena, "%.*s", (int)strcspn(*entry, "="), *entry);
        const char *others = recipe_variable(other, name);
        if (!is_shells(name) && !says_extent(name) &&
            (side == SIDE_A ? !texts_equal(recipe_variable(own, name), others) : !others))
            add_difference(ranking, (struct lever){LEVER_VARIABLE, name});
    }
}

struct levers levers_between_runs(const struct study *study)
{
    struct arena *arena = study->lab->arena;
    const struct recipe *a = study->recipes[SIDE_A], *b = study->recipes[SIDE_B];
    const bool differs[] = {
        [LEVER_CPUS] = a->cpus != b->cpus,
        [LEVER_PINS] = !texts_equal(a->pins, b->pins),
        [LEVER_INPUT] = !texts_equal(a->input, b->input),
        [LEVER_DIRECTORY] = !texts_equal(a->directory, b->directory),
        [LEVER_COMMAND] = !texts_equal(recipe_command(arena, a), recipe_command(arena, b)),
    };
    struct ranking ranking = {study};
    add_variables(&ranking, SIDE_A);
    add_variables(&ranking, SIDE_B);
    for (int kind = LEVER_COMMAND; kind >= LEVER_CPUS; kind--)
        if (differs[kind])
            add_difference(&ranking, (struct lever){kind});
    LIST_SORT(ranking.levers, by_rank);
    struct lever *items = arena_allocate(arena, ranking.levers.count + 1, sizeof *items);
    for (size_t i = 0; i < ranking.levers.count; i++)
        items[i] = ranking.levers.items[i].lever;
    free(ranking.levers.items);
    return (struct levers){items, ranking.levers.count};
}

static struct lever lever_for(const struct study *study, const struct intervention *row)
{
    if (row->variable)
        return (struct lever){LEVER_VARIABLE, row->variable, row};
    if (!row->pin)
        return (struct lever){LEVER_AFRESH, "<files>", row};
    if (strcmp(row->pin, PIN_THREADS) != 0)
        return (struct lever){LEVER_PIN, row->pin, row};
    struct arena *arena = study->lab->arena;
    const struct origin *origin = study->origin;
    const char *count = row->value ? row->value : mode_value(arena, origin->at.op->info, "threads");
    return (struct lever){LEVER_PIN, arena_format(arena, PIN_THREADS "=%s", count ? count : "1"), row};
}

struct levers levers_that_intervene(const struct study *study, bool repeats, size_t *suspects)
{
    struct levers all = {0};
    for (int suspected = 1; suspected >= 0; suspected--) {
        for (const struct intervention *row = interventions; row->fix; row++) {
            if (!intervention_applies(row, study->origin, repeats) ||
                intervention_suspected(row, study->origin) != suspected)
                continue;
            const struct lever lever = lever_for(study, row);
            all = levers_join(study->lab->arena, all, (struct levers){&lever, 1});
        }
        *suspects = suspected ? all.count : *suspects;
    }
    return all;
}

const char *lever_name(const struct lever *lever)
{
    static const char *const names[] = {[LEVER_CPUS] = "<cpus>",
                                        [LEVER_PINS] = "<pins>",
                                        [LEVER_INPUT] = "<input>",
                                        [LEVER_DIRECTORY] = "<directory>",
                                        [LEVER_COMMAND] = "<command>"};
    return lever->name ? lever->name : names[lever->kind];
}

static bool value_is_public(const struct study *study, const char *name)
{
    const char *key = variable_key(study->lab->arena, name);
    return trace_note(study->finding->traces[SIDE_A], key) || trace_note(study->finding->traces[SIDE_B], key);
}

static const char *describe_variable(const struct study *study, const char *name)
{
    const char *values[SIDES];
    bool shown = value_is_public(study, name);
    for (int side = 0; side < SIDES; side++) {
        const char *value = recipe_variable(study->recipes[side], name);
        values[side] = !value ? "unset" : shown ? value : "set";
    }
    return strcmp(values[SIDE_A], values[SIDE_B]) == 0
               ? arena_format(study->lab->arena, "the value of %s", name)
               : arena_format(study->lab->arena, "%s (%s in A, %s in B)", name, values[SIDE_A],
                              values[SIDE_B]);
}

static const char *describe(const struct study *study, const struct lever *lever)
{
    static const char *const words[] = {
        [LEVER_PINS] = "the pins",
        [LEVER_INPUT] = "the standard input",
        [LEVER_DIRECTORY] = "the working directory",
        [LEVER_COMMAND] = "the command line",
    };
    if (lever->kind == LEVER_CPUS)
        return arena_format(study->lab->arena, "the number of CPUs that it may use (%d in A, %d in B)",
                            study->recipes[SIDE_A]->cpus, study->recipes[SIDE_B]->cpus);
    return lever->kind == LEVER_VARIABLE ? describe_variable(study, lever->name) : words[lever->kind];
}

static const char *describe_applied(const struct study *study, const struct lever *lever)
{
    struct arena *arena = study->lab->arena;
    if (lever->kind == LEVER_PIN)
        return arena_format(arena, "--pin %s", lever->name);
    if (lever->kind == LEVER_AFRESH)
        return "the other run's files set aside";
    if (lever->kind == LEVER_CPUS)
        return words_count(arena, (uint64_t)study->recipes[SIDE_A]->cpus, "CPU");
    if (lever->kind != LEVER_VARIABLE)
        return arena_format(arena, "%s of A", describe(study, lever));
    const char *value = lever->intervention ? lever->intervention->value
                                            : recipe_variable(study->recipes[SIDE_A], lever->name);
    if (!value)
        return arena_format(arena, "%s unset", lever->name);
    return lever->intervention || value_is_public(study, lever->name)
               ? arena_format(arena, "%s=%s", lever->name, words_quote(arena, value))
               : arena_format(arena, "%s as in A", lever->name);
}

static const char *describe_each(const struct study *study, struct levers levers,
                                 const char *(*words)(const struct study *, const struct lever *))
{
    const char *text = NULL;
    for (size_t i = 0; i < levers.count; i++)
        text = words_join(study->lab->arena, text, i + 1 == levers.count ? " and " : ", ",
                          words(study, &levers.items[i]));
    return text;
}

const char *levers_describe(const struct study *study, struct levers levers)
{
    return describe_each(study, levers, describe);
}

const char *levers_describe_applied(const struct study *study, struct levers levers)
{
    return describe_each(study, levers, describe_applied);
}
