/* Pairs the ops of two runs. Each pass gives the ops that are still single a key, and pairs the nth of each
 * key in one run with the nth in the other. The surest keys come first, so inserted, missing and reordered
 * ops disturb nothing, and the whole takes linear time. */
#include "bisect/align_keys.h"
#include "bisect/fusion.h"
#include "bisect/sequences.h"
#include "util/hash.h"

struct queue {
    size_t next; /* the index, from 1, of run B's first single op with the key */
    uint32_t counts[SIDES];
    uint32_t threads[SIDES];
    bool many_threads;
};

static void join(struct graph *graph, struct event *a, struct event *b, bool tentative)
{
    struct event *events[SIDES] = {a, b};
    compare_node(graph, &(struct node){{events, events + 1}, {1, 1}, {1, 1}});
    bool agrees = true;
    for (size_t i = 0; i < graph->aspects.count; i++)
        agrees &= graph->aspects.items[i].relation == RELATION_EQUAL && !graph->aspects.items[i].noise;
    a->partner = b;
    b->partner = a;
    a->agrees = b->agrees = agrees;
    a->tentative = b->tentative = tentative;
}

static void count_in(struct queue *queue, const struct event *event)
{
    queue->many_threads |= queue->counts[event->side]++ > 0 &&
                           queue->threads[event->side] != event->op->thread && !event->info->node;
    queue->threads[event->side] = event->op->thread;
}

static uint64_t key_in(const struct pass *pass, const struct event *event)
{
    uint64_t key = event_aligned(event) || event_is_bystander(event) ? 0 : pass->key(event);
    return key && event->token ? hash_mix(key, event->token->sequence->match) : key;
}

static void run_pass(struct graph *graph, const struct pass *pass)
{
    struct arena arena = {0};
    struct map queues = {0};
    const struct run *a = &graph->runs[SIDE_A], *b = &graph->runs[SIDE_B];
    size_t *links = allocate(b->count, sizeof *links);
    struct queue **queue_of = allocate(a->count, sizeof *queue_of);

    for (size_t i = b->count; i-- > 0;) {
        uint64_t key = key_in(pass, &b->events[i]);
        if (!key)
            continue;
        void **slot = map_slot(&queues, key);
        struct queue *queue = *slot ? *slot : (*slot = arena_allocate(&arena, 1, sizeof *queue));
        links[i] = queue->next;
        queue->next = i + 1;
        count_in(queue, &b->events[i]);
    }
    for (size_t i = 0; i < a->count && queues.count > 0; i++) {
        uint64_t key = key_in(pass, &a->events[i]);
        if (key && (queue_of[i] = map_get(&queues, key)))
            count_in(queue_of[i], &a->events[i]);
    }
    for (size_t i = 0; i < a->count; i++) {
        struct queue *queue = queue_of[i];
        if (!queue || !queue->next ||
            (pass->equal_counts &&
             (queue->counts[SIDE_A] != queue->counts[SIDE_B] || (queue->many_threads && !pass->any_thread))))
            continue;
        join(graph, &a->events[i], &b->events[queue->next - 1], pass->tentative);
        queue->next = links[queue->next - 1];
    }
    free(links);
    free(queue_of);
    map_free(&queues);
    arena_free(&arena);
}

static void run_passes(struct graph *graph, const struct pass *passes)
{
    for (const struct pass *pass = passes; pass->key; pass++)
        if ((!pass->after_edits || graph->sources_differ) &&
            (!pass->of_two_calls || runs_are_two_calls(graph->runs)))
            run_pass(graph, pass);
}

/* An op's lineage names it by the ops and equal values that it descends from, so that it is the same in both
 * runs however their values have drifted and their threads were scheduled. */
static void trace_lineages(struct run *run, key_function *identity)
{
    FOR_EVENTS (event, run) {
        if (event->partner) {
            event->lineage = (uintptr_t)(event->side == SIDE_A ? event : event->partner);
            continue;
        }
        event->lineage = identity(event);
        FOR_OPERANDS (operand, event) {
            const struct use *use = event_use(event, operand);
            const struct event *writer = last_writer(use);
            if (writer && !writer->agrees && !event_passive(writer) && operand->form->role == ROLE_TENSOR)
                event->lineage = hash_mix(event->lineage, writer->lineage);
            else if (!operand_written(operand) || event_passive(event))
                event->lineage = hash_mix(event->lineage, operand_content(operand));
        }
    }
}

static void pair_by_lineage(struct graph *graph, key_function *identity)
{
    for (int side = 0; side < SIDES; side++)
        trace_lineages(&graph->runs[side], identity);
    run_pass(graph, &(struct pass){key_lineage});
}

/* What is left of an op's identity once its lines have moved, in the user's code or in a library's. */
static uint64_t op_type(const struct event *event)
{
    return event->info->node ? event_identity(event) : hash_pointer(event->info->phase, event->info->name);
}

/* A row is known by the token and position that it descends from, whatever else is in its batch. Returns
 * whether the run has any. */
static bool trace_tokens(struct run *run)
{
    bool any = false;
    FOR_EVENTS (event, run) {
        if (!event_is_row(event))
            continue;
        any = true;
        event->lineage = event_identity(event);
        FOR_OPERANDS (operand, event) {
            const struct use *use = event_use(event, operand);
            if (use->source_count)
                event->lineage = hash_mix(event->lineage, last_writer(use)->lineage);
            else if (operand->form->role == ROLE_ARGUMENT)
                event->lineage = hash_mix(event->lineage, operand_content(operand));
        }
    }
    return any;
}

void align_pairs(struct graph *graph)
{
    if (trace_tokens(&graph->runs[SIDE_A]) && trace_tokens(&graph->runs[SIDE_B])) {
        sequences_match(graph);
        run_passes(graph, passes_by_token);
    }
    run_passes(graph, passes_by_content);
    /* One rank's leftover op is not the counterpart of what the other run does for all. */
    if (graph->merged)
        return;
    pair_by_lineage(graph, event_identity);
    if (graph->sources_differ || graph->libraries_differ)
        pair_by_lineage(graph, op_type);
    run_passes(graph, passes_by_position);
}
