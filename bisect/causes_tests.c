/* Names the test that ran before another, and changed what that one finds. */
#include "bisect/by_name.h"
#include "bisect/run.h"
#include "trace/describe.h"
#include "util/hash.h"
#include "util/words.h"

static const char seed_each[] =
    "seed the generator at the start of each test, as in an autouse fixture, or give each test its own";

enum {
    MOST_NAMED = 3
};

struct hearing {
    struct arena *arena;
    struct origin *origin;
    const struct trace *traces[SIDES];
    const struct named_region *tests[SIDES];
};

static const char *value_at(const struct hearing *hearing, const struct named_region *test,
                            enum region_side end, const struct shared_state *state)
{
    const char *value = named_region_fact(hearing->arena, test, end, state->key);
    return value ? value : state->usual;
}

static bool differ(const char *a, const char *b)
{
    return a && b && strcmp(a, b) != 0;
}

static bool changes(const struct hearing *hearing, const struct named_region *test,
                    const struct shared_state *state)
{
    const char *before = value_at(hearing, test, AT_BEGINNING, state),
               *after = value_at(hearing, test, AT_END, state);
    return differ(before, after) || (after && !before);
}

/* The test that its process ran before this one, or NULL. */
static const struct named_region *previous_test(const struct trace *trace, const struct named_region *test)
{
    for (const struct named_region *other = test; other-- > trace->regions->all.items;)
        if (other->marker == test->marker && other->kind == REGION_OF_TEST)
            return other;
    return NULL;
}

static const struct named_region *last_to_change(const struct hearing *hearing, enum side side,
                                                 const struct shared_state *state)
{
    const struct named_region *test = hearing->tests[side];
    while ((test = previous_test(hearing->traces[side], test)) && !changes(hearing, test, state)) {
    }
    return test;
}

static const char *name_test(const struct hearing *hearing, const struct named_region *test)
{
    const char *place = named_region_fact(hearing->arena, test, AT_BEGINNING, REGION_TEST);
    return place && *place ? arena_format(hearing->arena, "%s (%s)", test->name, place) : test->name;
}

static bool is_vague(enum cause_kind cause)
{
    return cause == CAUSE_UNKNOWN || cause == CAUSE_INPUT_DATA || cause == CAUSE_OP_ORDER ||
           cause == CAUSE_STATE;
}

static bool bears_on(const struct hearing *hearing, const struct shared_state *state)
{
    const struct origin *origin = hearing->origin;
    const struct named_region *a = hearing->tests[SIDE_A], *b = hearing->tests[SIDE_B];
    const char *firsts[] = {value_at(hearing, a, AT_BEGINNING, state),
                            value_at(hearing, b, AT_BEGINNING, state)};
    /* A test that seeds a generator for itself leaves it the same in both runs. */
    if (state->kind >= STATE_SEED &&
        !differ(value_at(hearing, a, AT_END, state), value_at(hearing, b, AT_END, state)))
        return false;
    if (!differ(firsts[SIDE_A], firsts[SIDE_B]) &&
        !(state->kind >= STATE_SEED && !firsts[SIDE_A] != !firsts[SIDE_B]))
        return false;
    switch (state->kind) {
    case STATE_SEED:
        return origin->cause == CAUSE_RNG && op_draws(origin->at.op);
    case STATE_POSITION:
        return (is_vague(origin->cause) || origin->cause == CAUSE_RNG) && !op_draws(origin->at.op) &&
               changes(hearing, a, state) && changes(hearing, b, state);
    case STATE_OF_THREADS:
        return origin->cause == state->cause || (origin->of_outcome && is_vague(origin->cause));
    case STATE_SETTING:
        break;
    }
    return origin->cause == state->cause || is_vague(origin->cause) || state->cause == CAUSE_PRECISION;
}

static void add_blame(const struct hearing *hearing, const struct named_region *culprit,
                      enum cause_kind cause, const char *evidence, const char *fix)
{
    struct origin *origin = hearing->origin;
    LIST_ADD(origin->evidence, evidence);
    origin->cause = cause;
    origin->fix = fix;
    origin->culprit = culprit ? culprit->name : NULL;
}

/* What argued for another cause no longer holds. */
static void blame(const struct hearing *hearing, const struct named_region *culprit, enum cause_kind cause,
                  const char *evidence, const char *fix)
{
    if (cause != hearing->origin->cause)
        hearing->origin->evidence.count = 0;
    add_blame(hearing, culprit, cause, evidence, fix);
}

static bool blame_state(const struct hearing *hearing, const struct shared_state *state)
{
    struct arena *arena = hearing->arena;
    const struct named_region *last[] = {last_to_change(hearing, SIDE_A, state),
                                         last_to_change(hearing, SIDE_B, state)};
    bool same = last[SIDE_A] && last[SIDE_B] ? last[SIDE_A]->name == last[SIDE_B]->name
                                             : last[SIDE_A] == last[SIDE_B];
    enum side side = last[SIDE_B] && (!last[SIDE_A] || !named_region_failed(arena, hearing->tests[SIDE_A]));
    const char *culprit = same ? NULL : name_test(hearing, last[side]);
    if (state->kind >= STATE_SEED) {
        if (culprit)
            blame(hearing, last[side], CAUSE_RNG,
                  arena_format(arena, "in run %s, %s ran before it and %s %s", side_name(side), culprit,
                               state->kind == STATE_SEED ? "seeded" : "drew from or seeded", state->label),
                  arena_format(arena, "call %s at the start of the test, or in an autouse fixture",
                               state->reset));
        return culprit != NULL;
    }
    const char *values = arena_format(arena, "%s is %s in A and %s in B when the test begins", state->label,
                                      value_at(hearing, hearing->tests[SIDE_A], AT_BEGINNING, state),
                                      value_at(hearing, hearing->tests[SIDE_B], AT_BEGINNING, state));
    hearing->origin->evidence.count = culprit ? 0 : hearing->origin->evidence.count;
    if (culprit)
        blame(hearing, last[side], state->cause,
              arena_format(arena, "%s: in run %s, %s ran before it and left it so", values, side_name(side),
                           culprit),
              arena_format(arena, "make %s put it back with %s, in a fixture's teardown or a finally block",
                           last[side]->name, state->reset));
    else if (!last[side] && state->kind == STATE_SETTING)
        blame(hearing, NULL, state->cause, arena_format(arena, "%s, and no test changed it", values),
              arena_format(
                  arena, "look for %s at the top level of a test module, which runs when pytest collects it",
                  state->reset));
    return culprit || (!last[side] && state->kind == STATE_SETTING);
}

/* The origin itself is an op of another test. */
static bool blame_op(const struct hearing *hearing)
{
    const struct origin *origin = hearing->origin;
    const struct named_region *culprit =
        named_region_of_part(hearing->traces[origin->at.side], origin->at.op->part);
    if (!culprit || culprit->kind != REGION_OF_TEST)
        return false;
    const char *evidence =
        arena_format(hearing->arena, "this op belongs to %s, which ran before the test in run %s",
                     culprit->name, side_name(origin->at.side));
    if (op_draws(origin->at.op) && origin->cause == CAUSE_RNG)
        add_blame(hearing, culprit, CAUSE_RNG, evidence, seed_each);
    else if (origin->kind != ORIGIN_STRUCTURE)
        add_blame(hearing, culprit, origin->cause, evidence, origin->fix);
    else
        add_blame(hearing, culprit, CAUSE_STATE, evidence,
                  arena_format(hearing->arena,
                               "let %s work on a copy, or build the shared value anew for each test, in a "
                               "fixture of function scope",
                               culprit->name));
    return true;
}

/* The generator is elsewhere, and an earlier test was the last to draw from it. */
static bool blame_last_draw(const struct hearing *hearing)
{
    const struct op_ref *readers[] = {&hearing->origin->counterpart, &hearing->origin->at};
    for (size_t i = 0; i < COUNT_OF(readers) && hearing->origin->cause == CAUSE_RNG; i++) {
        const struct op_ref *reader = readers[i];
        if (!reader->op || hearing->origin->of_outcome || !op_draws(reader->op) ||
            !named_region_failed(hearing->arena, hearing->tests[reader->side]) ||
            differ(named_region_fact(hearing->arena, hearing->tests[SIDE_A], AT_END, seed_of_ops),
                   named_region_fact(hearing->arena, hearing->tests[SIDE_B], AT_END, seed_of_ops)))
            continue;
        const struct traced_op *op = reader->op;
        while (op > reader->process->ops.items && !op_draws(--op)) {
        }
        const struct named_region *culprit =
            op_draws(op) ? named_region_of_part(hearing->traces[reader->side], op->part) : NULL;
        if (!culprit)
            continue;
        blame(hearing, culprit, CAUSE_RNG,
              arena_format(hearing->arena, "in run %s, %s last drew from it, with %s",
                           side_name(reader->side), culprit->name, describe_op(hearing->arena, op)),
              seed_each);
        return true;
    }
    return false;
}

/* No record shows what they did, so they are only suspects. */
static void list_predecessors(const struct hearing *hearing)
{
    struct arena *arena = hearing->arena;
    enum side side = !named_region_failed(arena, hearing->tests[SIDE_A]);
    struct map before_other = {0};
    for (const struct named_region *test = hearing->tests[!side];
         (test = previous_test(hearing->traces[!side], test));)
        map_increment(&before_other, (uintptr_t)test->name);
    const struct named_region *only = NULL;
    const char *names = NULL;
    size_t count = 0;
    /* A test that the other run then lacks is there under another id. */
    bool as_many = trace_count_regions(hearing->traces[SIDE_A], REGION_OF_TEST) ==
                   trace_count_regions(hearing->traces[SIDE_B], REGION_OF_TEST);
    for (const struct named_region *test = hearing->tests[side];
         (test = previous_test(hearing->traces[side], test));) {
        if (map_get(&before_other, (uintptr_t)test->name) ||
            (as_many && !named_region_called(hearing->traces[!side], test->name)))
            continue;
        only = count++ ? NULL : test;
        names = count <= MOST_NAMED ? words_join(arena, names, ", ", name_test(hearing, test)) : names;
    }
    map_free(&before_other);
    if (count == 0)
        return;
    if (count > MOST_NAMED)
        names =
            arena_format(arena, "%s and %s", names, words_count(arena, count - MOST_NAMED, "earlier test"));
    add_blame(
        hearing, only, CAUSE_STATE,
        arena_format(arena, "only in run %s does the test follow %s", side_name(side), names),
        only
            ? arena_format(
                  arena,
                  "look for what %s leaves changed: a global, a class attribute, a cache, a variable "
                  "or a file",
                  only->name)
            : "run the test after half of those, until one is left; look for what that one leaves changed: a "
              "global, a class attribute, a cache, a variable or a file");
}

void blame_earlier_tests(struct finding *finding, struct origin *origin)
{
    struct hearing hearing = {&finding->arena, origin};
    for (int side = 0; side < SIDES; side++) {
        hearing.traces[side] = finding->traces[side]->whole;
        hearing.tests[side] = finding->by_name.regions[side];
        if (!hearing.tests[side] || hearing.tests[side]->kind != REGION_OF_TEST)
            return;
        const char *outcome = region_outcome(hearing.arena, hearing.tests[side]);
        if (outcome && strcmp(outcome, "skipped") == 0)
            return;
    }
    if (hearing.tests[SIDE_A]->name != hearing.tests[SIDE_B]->name || blame_op(&hearing))
        return;
    for (const struct shared_state *state = shared_states; state->key; state++)
        if (bears_on(&hearing, state) && blame_state(&hearing, state))
            return;
    if (blame_last_draw(&hearing))
        return;
    if (is_vague(origin->cause) && !origin_has_entry(origin) && origin->kind != ORIGIN_COMPUTED)
        list_predecessors(&hearing);
}
