/* The rule for a differing value that turns up after a parallel region. What a region reads and writes is not
 * known, so it is only ever a suspect. */
#include "bisect/inquiry.h"
#include "bisect/settings.h"
#include "trace/describe.h"
#include "util/hash.h"
#include "util/words.h"

enum {
    MOST_NAMED = 3
};

/* One region of the program. A run that did not record it has a team of one. */
struct suspect {
    const struct traced_op *ops[SIDES]; /* its last before the call; one may be NULL */
    long teams[SIDES];
    bool combines;
    bool recent; /* no other call came between */
};

struct suspects {
    struct suspect *items;
    size_t count, capacity;
};

/* By its own line: the callers may be others each time. */
static uint64_t region_key(const struct traced_op *op)
{
    const struct frame *frame = site_location(op->info->site);
    return frame ? hash_mix(hash_pointer((uint64_t)frame->line, frame->file), frame->offset) : 0;
}

static void add_regions(struct inquiry *inquiry, enum side side, struct map *numbers,
                        struct suspects *suspects)
{
    const struct event *reader = inquiry->events[side];
    bool recent = true;
    for (const struct traced_op *op = reader->op; op-- > reader->process->ops.items;) {
        recent &= op_is_region(op) || op->thread != reader->op->thread;
        void **number = op_is_region(op) ? map_slot(numbers, region_key(op)) : NULL;
        if (number && !*number) {
            LIST_ADD(*suspects, (struct suspect){.teams = {1, 1}});
            *number = (void *)suspects->count;
        }
        if (!number || !suspects->items || suspects->items[(uintptr_t)*number - 1].ops[side])
            continue;
        struct suspect *suspect = &suspects->items[(uintptr_t)*number - 1];
        const char *threads = mode_value(inquiry->arena, op->info, "threads");
        suspect->ops[side] = op;
        suspect->teams[side] = threads ? strtol(threads, NULL, 10) : 1;
        suspect->combines |= mode_value(inquiry->arena, op->info, "combines") != NULL;
        suspect->recent |= recent;
    }
}

static bool resized(const struct suspect *suspect)
{
    return suspect->teams[SIDE_A] != suspect->teams[SIDE_B];
}

/* 0 if it had one thread in both runs. */
static int suspicion(const struct suspect *suspect)
{
    if (suspect->teams[SIDE_A] <= 1 && suspect->teams[SIDE_B] <= 1)
        return 0;
    return 1 + resized(suspect) + 2 * suspect->recent + 4 * suspect->combines;
}

static const char *place_of(struct arena *arena, const struct suspect *suspect)
{
    const char *place = describe_location(arena, suspect->ops[!suspect->ops[SIDE_A]]->info->site);
    return place ? place : "an unknown place";
}

static void name_others(struct inquiry *inquiry, const struct suspects *suspects, const struct suspect *chief)
{
    struct arena *arena = inquiry->arena;
    const char *names = NULL;
    size_t count = 0;
    for (int level = suspicion(chief); level > 0; level--)
        for (const struct suspect *at = suspects->items; at < suspects->items + suspects->count; at++)
            if (at != chief && suspicion(at) == level && (at->recent || at->combines) && count++ < MOST_NAMED)
                names = words_join(arena, names, ", ", place_of(arena, at));
    if (names)
        add_evidence(inquiry, "other regions that may have made it: %s%s", names,
                     count > MOST_NAMED ? arena_format(arena, " and %zu more", count - MOST_NAMED) : "");
}

static void pin(struct inquiry *inquiry, const struct suspect *suspect)
{
    struct origin *origin = inquiry->origin;
    enum side side = suspect->ops[SIDE_A] ? SIDE_A : SIDE_B;
    origin->output = arena_format(inquiry->arena, "first seen in %s, where %s",
                                  name_event(inquiry, inquiry->claim->at), origin->inputs);
    origin->inputs = NULL;
    origin->at =
        (struct op_ref){suspect->ops[side], inquiry->events[side]->process, NULL, origin->at.step, side};
    origin->counterpart =
        (struct op_ref){suspect->ops[!side], inquiry->events[!side]->process, NULL, origin->at.step, !side};
}

static bool blame_region(struct inquiry *inquiry, const struct suspects *suspects,
                         const struct suspect *chief)
{
    add_evidence(inquiry, "the value was made by code that is not hashed, and this parallel region ran %s",
                 chief->recent ? "since the call before" : "earlier");
    if (resized(chief))
        add_evidence(inquiry, "it had %s in A and %ld in B",
                     words_count(inquiry->arena, (uint64_t)chief->teams[SIDE_A], "thread"),
                     chief->teams[SIDE_B]);
    else
        add_evidence(inquiry, "it had %ld threads in both runs", chief->teams[SIDE_A]);
    add_evidence(inquiry, chief->combines
                              ? "its code has a reduction, an atomic update or a critical section"
                              : "no reduction was seen in its own code, so serial code is a suspect too");
    name_others(inquiry, suspects, chief);
    pin(inquiry, chief);
    if (resized(chief))
        return decide(
            inquiry, CAUSE_REDUCTION_ORDER,
            "set OMP_NUM_THREADS to the same value in both runs, and OMP_DYNAMIC=false; for the same "
            "bits on any number of threads, sum blocks of a fixed size and add those in order");
    return decide(inquiry, CAUSE_RACE,
                  "with schedule(static), let each thread store its partial result, and add those in order "
                  "after the region, in place of reduction, atomic or critical; to test this, run both with "
                  "OMP_NUM_THREADS=1");
}

/* Equal teams are the weakest of explanations. */
static bool has_better_explanation(const struct inquiry *inquiry)
{
    const struct finding *finding = inquiry->finding;
    for (size_t i = 0; i < inquiry->settings.count; i++)
        if (setting_rule(inquiry->settings.items[i].key)->cause != CAUSE_UNKNOWN)
            return true;
    return !event_is_host_call(inquiry->claim->at) || !commands_equal(finding);
}

bool rule_region(struct inquiry *inquiry)
{
    const struct claim *claim = inquiry->claim;
    if ((claim->clue != CLUE_FOREIGN && claim->clue != CLUE_ARGUMENT && claim->clue != CLUE_REWRITTEN) ||
        !node_is_pair(claim->node) || inquiry->graph->merged)
        return false;
    struct suspects suspects = {0};
    struct map numbers = {0};
    for (int side = 0; side < SIDES; side++)
        add_regions(inquiry, side, &numbers, &suspects);
    const struct suspect *chief = NULL;
    for (size_t i = 0; i < suspects.count; i++)
        if (suspicion(&suspects.items[i]) > (chief ? suspicion(chief) : 0))
            chief = &suspects.items[i];
    bool fits =
        chief && (resized(chief) ? event_is_host_call(claim->at) || chief->combines
                                 : (chief->recent || chief->combines) && !has_better_explanation(inquiry));
    if (fits)
        blame_region(inquiry, &suspects, chief);
    map_free(&numbers);
    free(suspects.items);
    return fits;
}
