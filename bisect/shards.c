/* Aligns runs that divide the same work differently: over more ranks or replicas, or into smaller batches.
 * All calls of one op of the program that do one share of a step's work become a group, and are compared as a
 * whole. */
#include "bisect/graph.h"
#include "util/hash.h"
#include "util/words.h"

#include <string.h>

enum {
    COMPARED_OPERANDS = 8
};

/* The calls in one step that share a key. */
struct calls {
    LIST(struct event *) events[SIDES];
    uint32_t per_lane[SIDES]; /* the most on any one rank or replica */
    uint32_t step;
    uint64_t lane; /* unless lanes are merged */
};

struct collection {
    LIST(struct calls *) all;
    struct map batches; /* by step and ratio: the calls of the op that runs once for each batch */
};

typedef uint64_t key_function(const struct event *event);

static uint64_t lane(const struct event *event)
{
    return (uint64_t)event->process->rank << 16 | (uint64_t)event->info->replica;
}

/* Tells apart the calls in a loop over weights, if one run skips some. */
static uint64_t key_site_and_writers(const struct event *event)
{
    uint64_t hash = event_identity(event);
    FOR_OPERANDS (operand, event)
        if (event_use(event, operand)->source_count == 1 && operand->form->role == ROLE_TENSOR)
            hash = hash_mix(hash_pointer(hash, operand->form->shape),
                            event_identity(event_use(event, operand)->sources->event));
    return hash;
}

static uint64_t key_site_and_shapes(const struct event *event)
{
    uint64_t hash = event_identity(event);
    FOR_OPERANDS (operand, event)
        hash = hash_pointer(hash, operand->form->shape);
    return hash;
}

/* For two programs, or a wrapper that one run lacks: what the op is, and the shape of a row of its output. */
static uint64_t key_kind(const struct event *event)
{
    uint64_t hash = hash_pointer(hash_pointer(event->info->phase, event->info->name), event->info->forward);
    FOR_OPERANDS (operand, event) {
        const struct form *form = operand->form;
        if (operand_written(operand) && form->ndim > 0)
            hash = hash_bytes(hash, form->shape + 1, (size_t)(form->ndim - 1) * sizeof *form->shape);
    }
    return hash;
}

static int by_lane_and_order(const void *left, const void *right)
{
    const struct event *a = *(struct event *const *)left, *b = *(struct event *const *)right;
    return lane(a) != lane(b) ? COMPARE(lane(a), lane(b)) : COMPARE(a, b);
}

static void measure_lanes(struct calls *calls, enum side side)
{
    struct event **events = calls->events[side].items;
    LIST_SORT(calls->events[side], by_lane_and_order);
    for (uint32_t i = 0, run = 0; i < calls->events[side].count; i++) {
        run = i > 0 && lane(events[i]) == lane(events[i - 1]) ? run + 1 : 1;
        calls->per_lane[side] = run > calls->per_lane[side] ? run : calls->per_lane[side];
    }
}

static void collect(struct graph *graph, key_function *key, struct collection *collection)
{
    struct map by_key = {0};
    for (int side = 0; side < SIDES; side++) {
        FOR_EVENTS (event, &graph->runs[side]) {
            if (event->background || event_aligned(event) || event_passive(event) || event->role > 0)
                continue;
            /* Among as many ranks, messages are no batches. */
            if (event->message && !graph->merged)
                continue;
            uint64_t own_lane = graph->merged ? 0 : lane(event);
            uint64_t hash =
                hash_mix(hash_mix(hash_mix(key(event), event->op->operand_count), event->step), own_lane);
            void **slot = map_slot(&by_key, hash);
            if (!*slot) {
                *slot = allocate(1, sizeof(struct calls));
                *(struct calls *)*slot = (struct calls){.step = event->step, .lane = own_lane};
                LIST_ADD(collection->all, *slot);
            }
            LIST_ADD(((struct calls *)*slot)->events[side], event);
        }
    }
    map_free(&by_key);
    for (size_t i = 0; i < collection->all.count; i++)
        for (int side = 0; side < SIDES; side++)
            measure_lanes(collection->all.items[i], side);
}

/* Whether some operand has as many elements over all calls in one run as in the other, in pieces of another
 * size. */
static bool same_rows_in_all(const struct calls *calls)
{
    const struct traced_op *first = calls->events[SIDE_A].items[0]->op;
    for (uint32_t i = 0; i < first->operand_count && i < COMPARED_OPERANDS; i++) {
        uint64_t totals[SIDES] = {0};
        for (int side = 0; side < SIDES; side++)
            for (size_t j = 0; j < calls->events[side].count; j++)
                totals[side] += calls->events[side].items[j]->op->operands[i].form->count;
        const struct form *a = first->operands[i].form,
                          *b = calls->events[SIDE_B].items[0]->op->operands[i].form;
        if (a->role == ROLE_TENSOR && a->ndim == b->ndim && a->count != b->count &&
            totals[SIDE_A] == totals[SIDE_B])
            return true;
    }
    return false;
}

static bool in_other_batches(const struct calls *calls)
{
    return calls->per_lane[SIDE_A] && calls->per_lane[SIDE_B] &&
           calls->per_lane[SIDE_A] != calls->per_lane[SIDE_B];
}

static uint64_t ratio_key(const struct calls *calls)
{
    double ratio = (double)calls->per_lane[SIDE_A] / calls->per_lane[SIDE_B];
    return hash_bytes(hash_mix(calls->lane, calls->step), &ratio, sizeof ratio);
}

/* An op may run several times for each batch. The one that runs least often tells how many batches there are.
 */
static void count_batches(struct collection *collection)
{
    for (size_t i = 0; i < collection->all.count; i++) {
        struct calls *calls = collection->all.items[i];
        /* Gradients go to a collective in buckets, which are no batches. */
        if (!in_other_batches(calls) || calls->events[SIDE_A].items[0]->on_gradients ||
            calls->events[SIDE_A].items[0]->info->kind == OP_COLLECTIVE || !same_rows_in_all(calls))
            continue;
        void **least = map_slot(&collection->batches, ratio_key(calls));
        if (!*least || calls->per_lane[SIDE_A] < ((struct calls *)*least)->per_lane[SIDE_A])
            *least = calls;
    }
}

/* The nth call on each lane goes to group n modulo `count`. */
static void make_groups(struct graph *graph, const struct calls *calls, uint32_t count)
{
    if (count == 0)
        return;
    struct node *groups = arena_allocate(graph->arena, count, sizeof *groups);
    for (int side = 0; side < SIDES; side++) {
        struct event **events = calls->events[side].items;
        size_t total = calls->events[side].count;
        uint32_t *group_of = allocate(total, sizeof *group_of);
        for (uint32_t i = 0, nth = 0; i < total; i++) {
            nth = i > 0 && lane(events[i]) == lane(events[i - 1]) ? nth + 1 : 0;
            group_of[i] = nth % count;
            groups[group_of[i]].piece_count[side]++;
        }
        for (struct node *group = groups; group < groups + count; group++) {
            group->pieces[side] = arena_allocate(graph->arena, group->piece_count[side], sizeof *events);
            group->batches[side] = calls->per_lane[side] / count;
            group->piece_count[side] = 0;
        }
        for (size_t i = 0; i < total; i++) {
            struct node *group = events[i]->group = &groups[group_of[i]];
            group->pieces[side][group->piece_count[side]++] = events[i];
            group->across_lanes |= lane(events[i]) != lane(group->pieces[side][0]);
        }
        free(group_of);
    }
    for (uint32_t i = 0; i < count; i++)
        LIST_ADD(graph->groups, &groups[i]);
}

static void group_calls(struct graph *graph, key_function *key)
{
    struct collection collection = {0};
    collect(graph, key, &collection);
    count_batches(&collection);
    for (size_t i = 0; i < collection.all.count; i++) {
        const struct calls *calls = collection.all.items[i];
        const struct calls *once =
            in_other_batches(calls) ? map_get(&collection.batches, ratio_key(calls)) : NULL;
        if (once && calls->per_lane[SIDE_A] % once->per_lane[SIDE_A] == 0)
            make_groups(graph, calls, calls->per_lane[SIDE_A] / once->per_lane[SIDE_A]);
        else if (graph->merged && calls->per_lane[SIDE_A] == calls->per_lane[SIDE_B])
            make_groups(graph, calls, calls->per_lane[SIDE_A]);
    }
    for (size_t i = 0; i < collection.all.count; i++) {
        for (int side = 0; side < SIDES; side++)
            free(collection.all.items[i]->events[side].items);
        free(collection.all.items[i]);
    }
    free(collection.all.items);
    map_free(&collection.batches);
}

void align_shards(struct graph *graph)
{
    const struct run *a = &graph->runs[SIDE_A], *b = &graph->runs[SIDE_B];
    graph->merged = a->ranks != b->ranks || a->replicas != b->replicas;
    if (!graph->merged && a->count == b->count)
        return;
    group_calls(graph, event_identity);
    if (graph->merged) {
        group_calls(graph, key_site_and_writers);
        group_calls(graph, key_site_and_shapes);
    }
    if (graph->merged || graph->groups.count > 0 || graph->sources_differ || runs_are_two_calls(graph->runs))
        group_calls(graph, key_kind);
    graph->split = graph->merged || graph->groups.count > 0;
}

const char *describe_division(struct arena *arena, const struct graph *graph)
{
    const struct run *a = &graph->runs[SIDE_A], *b = &graph->runs[SIDE_B];
    if (a->ranks != b->ranks)
        return arena_format(arena, "%s against %d", words_count(arena, (uint64_t)a->ranks, "rank"), b->ranks);
    if (a->replicas != b->replicas)
        return arena_format(arena, "%s against %d", words_count(arena, (uint64_t)a->replicas, "replica"),
                            b->replicas);
    const struct node *group = graph->groups.items[0];
    return arena_format(arena, "%s against %u", words_count(arena, group->batches[SIDE_A], "batch"),
                        group->batches[SIDE_B]);
}
