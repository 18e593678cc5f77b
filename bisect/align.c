/* Pairs the ops of two runs. Each pass gives the ops that are still single a key, and pairs the nth of each
 * key in one run with the nth in the other. The surest keys come first, so inserted, missing and reordered
 * ops disturb nothing, and the whole takes linear time. */
#include "bisect/fusion.h"
#include "bisect/messages.h"
#include "bisect/sequences.h"
#include "util/hash.h"

/* 0 leaves the op out of the pass. */
typedef uint64_t key_function(const struct event *event);

struct pass {
    key_function *key;
    bool equal_counts; /* pairs only keys that both runs have equally often, each on one thread */
    bool tentative;
    bool any_thread;   /* with equal_counts: on however many threads */
    bool of_two_calls; /* runs only between two named regions */
    bool after_edits;  /* runs only if the user's source files differ */
};

struct queue {
    size_t next; /* the index, from 1, of run B's first single op with the key */
    uint32_t counts[SIDES];
    uint32_t threads[SIDES];
    bool many_threads;
};

/* Ops pair only within one step of one process and replica. */
static uint64_t lane(const struct event *event)
{
    uint64_t hash =
        hash_mix(hash_mix((uint64_t)event->process->rank, event->role), (uint64_t)event->info->replica);
    return hash_mix(hash_mix(hash, event->op->part), event->background ? UINT64_MAX : event->step);
}

/* Workers that take tasks as they come may each have done any of them, at any step. */
static uint64_t pool_or_lane(const struct event *event)
{
    return event->background || event->process->state.progress == 0
               ? hash_mix(hash_mix(1, event->op->part), (uint64_t)event->process->rank)
               : lane(event);
}

static uint64_t contents(uint64_t hash, const struct event *event, bool with_outputs)
{
    FOR_OPERANDS (operand, event)
        if (with_outputs || !operand_written(operand))
            hash = hash_mix(hash, operand_content(operand));
    return hash;
}

static uint64_t shapes(uint64_t hash, const struct event *event)
{
    FOR_OPERANDS (operand, event)
        if (operand->form->role == ROLE_TENSOR)
            hash = hash_pointer(hash, operand->form->shape);
    return hash;
}

static bool has_telling_input(const struct event *event)
{
    FOR_OPERANDS (operand, event)
        if (!operand_written(operand) && operand->form->role != ROLE_ARGUMENT && !operand_hashed(operand) &&
            !(operand->form->flags & OPERAND_SHAPE_ONLY))
            return false;
    return !event_passive(event) && event->info->kind != OP_COLLECTIVE;
}

/* The program gets these values one after another, so their order matters. */
static uint64_t key_export(const struct event *event)
{
    return event->info->kind == OP_EXPORT && !event->background && event->role == 0
               ? hash_mix(lane(event), event_identity(event))
               : 0;
}

/* Messages on one route keep their order. */
static uint64_t key_message(const struct event *event)
{
    return event->message ? hash_mix(lane(event), message_route(event)) : 0;
}

/* Paired by content, these would hide who came first. */
static uint64_t key_wildcard(const struct event *event)
{
    return event->message && event->message->match ? key_message(event) : 0;
}

static uint64_t key_same(const struct event *event)
{
    return contents(hash_mix(pool_or_lane(event), event_identity(event)), event, true);
}

static uint64_t key_same_inputs(const struct event *event)
{
    return has_telling_input(event)
               ? contents(hash_mix(pool_or_lane(event), event_identity(event)), event, false)
               : 0;
}

static uint64_t key_moved(const struct event *event)
{
    return contents(hash_pointer(pool_or_lane(event), event->info->name), event, true);
}

static uint64_t key_moved_same_inputs(const struct event *event)
{
    return has_telling_input(event)
               ? contents(hash_pointer(pool_or_lane(event), event->info->name), event, false)
               : 0;
}

static uint64_t key_lineage(const struct event *event)
{
    return hash_mix(pool_or_lane(event), event->lineage);
}

/* What threads have fetched ahead when a run ends is a matter of chance, and must not be paired by position.
 */
static uint64_t key_identity(const struct event *event)
{
    bool by_chance =
        event->background && (event->process->state.progress > 0 || event->info->phase == PHASE_NONE);
    return by_chance ? 0 : hash_mix(lane(event), event_identity(event));
}

/* But where each run has as many such ops left, the threads did the same work on other values. */
static uint64_t key_background(const struct event *event)
{
    return event->background && event->info->phase != PHASE_NONE
               ? shapes(hash_mix(pool_or_lane(event), event_identity(event)), event)
               : 0;
}

static uint64_t key_identity_and_shapes(const struct event *event)
{
    uint64_t key = key_identity(event);
    return key ? shapes(key, event) : 0;
}

static uint64_t key_kind_and_shapes(const struct event *event)
{
    const struct op_info *info = event->info;
    return event->background
               ? 0
               : shapes(hash_pointer(hash_pointer(lane(event) + info->phase, info->name), info->forward),
                        event);
}

/* One function is called from two lines, perhaps with batches of two sizes. */
static uint64_t key_call(const struct event *event)
{
    const struct op_info *info = event->info;
    uint64_t hash = hash_pointer(hash_pointer(lane(event) + info->phase, info->name), info->forward);
    FOR_OPERANDS (operand, event)
        if (operand->form->flags & OPERAND_WEIGHT)
            hash = hash_pointer(hash, operand->form->shape);
    return event->background || event_is_row(event) ? 0 : hash_pointer(hash, info->site->layer);
}

static uint64_t key_call_and_rows(const struct event *event)
{
    uint64_t key = key_call(event);
    FOR_OPERANDS (operand, event) {
        const struct form *form = operand->form;
        if (key && form->role == ROLE_TENSOR && form->ndim > 1)
            key = hash_mix(hash_mix(key, (uint64_t)form->ndim), (uint64_t)form->shape[form->ndim - 1]);
    }
    return key;
}

static uint64_t key_call_in_function(const struct event *event)
{
    const struct frame *frame = site_location(event->info->site);
    uint64_t key = key_call(event);
    return frame && key ? hash_mix(hash_pointer(key, frame->file), (uint64_t)frame->line) : 0;
}

/* An edit moves lines, but seldom renames functions. */
static uint64_t key_edited(const struct event *event)
{
    const struct frame *frame = site_location(event->info->site);
    uint64_t key = key_kind_and_shapes(event);
    return frame && key ? hash_pointer(key, frame->function) : 0;
}

/* The same tensors into another op, for an output of the same shape. */
static uint64_t key_replaced(const struct event *event)
{
    uint64_t hash = lane(event);
    bool reads = false;
    if (event_is_fused(event))
        return 0;
    FOR_OPERANDS (operand, event) {
        if (operand->form->role != ROLE_TENSOR)
            continue;
        if (operand_written(operand))
            return reads && has_telling_input(event) && !event->background
                       ? hash_pointer(hash, operand->form->shape)
                       : 0;
        hash = hash_mix(hash, operand_content(operand));
        reads = true;
    }
    return 0;
}

static uint64_t key_row(const struct event *event)
{
    return event_is_row(event) ? hash_mix(pool_or_lane(event), event->lineage) : 0;
}

static uint64_t key_row_same(const struct event *event)
{
    return event_is_row(event) ? contents(key_row(event), event, true) : 0;
}

static uint64_t key_row_same_inputs(const struct event *event)
{
    return event_is_row(event) ? contents(key_row(event), event, false) : 0;
}

static const struct pass passes_by_token[] = {{key_row_same}, {key_row_same_inputs}, {key_row}};

static const struct pass passes_by_content[] = {
    {key_export, .equal_counts = true},
    {key_message, .equal_counts = true},
    {key_wildcard},
    {key_same},
    {key_same_inputs},
    {key_moved},
    {key_moved_same_inputs},
};

static const struct pass passes_by_position[] = {
    {key_identity_and_shapes},
    {key_identity},
    {key_background, .equal_counts = true, .any_thread = true},
    {key_edited, .equal_counts = true, .after_edits = true},
    {key_call_in_function, .equal_counts = true, .of_two_calls = true},
    {key_call_and_rows, .equal_counts = true, .of_two_calls = true},
    {key_call, .equal_counts = true, .of_two_calls = true},
    {key_kind_and_shapes, .tentative = true},
    {key_call, .tentative = true, .of_two_calls = true},
    {key_replaced, .tentative = true},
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
        for (size_t i = 0; i < COUNT_OF(passes_by_token); i++)
            run_pass(graph, &passes_by_token[i]);
    }
    for (size_t i = 0; i < COUNT_OF(passes_by_content); i++)
        run_pass(graph, &passes_by_content[i]);
    /* One rank's leftover op is not the counterpart of what the other run does for all. */
    if (graph->merged)
        return;
    pair_by_lineage(graph, event_identity);
    if (graph->sources_differ || graph->libraries_differ)
        pair_by_lineage(graph, op_type);
    for (size_t i = 0; i < COUNT_OF(passes_by_position); i++)
        if ((!passes_by_position[i].after_edits || graph->sources_differ) &&
            (!passes_by_position[i].of_two_calls || runs_are_two_calls(graph->runs)))
            run_pass(graph, &passes_by_position[i]);
}
