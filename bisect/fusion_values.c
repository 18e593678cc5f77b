/* Indexes the values of each run, so that a region can ask whether the other run has one of its own. */
#include "bisect/fusion.h"
#include "util/hash.h"

enum {
    /* Tensors of one shape and step with which to compare a sketch. */
    MOST_CANDIDATES = 4096
};

static uint64_t step_key(const struct event *at)
{
    return hash_mix((uint64_t)at->process->rank, at->step);
}

uint64_t lane_key(const struct event *at)
{
    return hash_mix(step_key(at), at->info->phase);
}

uint64_t size_key(const struct event *at, const struct operand *operand)
{
    return hash_mix(hash_mix(step_key(at), operand->form->dtype), operand->form->count);
}

uint64_t signature_key(const struct event *at, const struct traced_op *op)
{
    uint64_t hash = hash_pointer(lane_key(at), op->info->name);
    for (uint32_t i = 0; i < op->operand_count; i++)
        if (op->operands[i].form->role == ROLE_TENSOR && !operand_written(&op->operands[i]))
            hash = hash_pointer(hash, op->operands[i].form->shape);
    return hash;
}

/* A reshaped tensor has the same digest. Single numbers recur by chance, so they count within their step. */
static uint64_t content_key(const struct event *at, const struct operand *operand)
{
    const struct form *form = operand->form;
    uint64_t hash = form->role == ROLE_TENSOR && form->count == 1 ? step_key(at) : form->role;
    hash = hash_mix(hash_mix(hash, form->dtype), form->count);
    return hash_mix(hash_mix(hash, operand->digest.low), operand->digest.high);
}

static uint64_t shape_key(const struct event *at, const struct operand *operand)
{
    return hash_pointer(step_key(at), operand->form->shape);
}

static void hold(struct graph *graph, struct map *map, uint64_t key, const struct event *event,
                 const struct operand *operand)
{
    void **first = map_slot(map, key);
    *first = arena_copy(graph->arena, &(struct held){event, operand, *first}, sizeof(struct held));
}

const struct traced_op *first_record(const struct event *region)
{
    const struct traced_op *first = region->op;
    for (const struct traced_op *op = region->op; op-- > region->process->ops.items;) {
        if (is_record_of(op, region))
            first = op;
        else if (op->thread == region->op->thread && !op_is_native(op) && !op_is_region(op))
            break;
    }
    return first;
}

bool value_shared(struct graph *graph, const struct event *at, const struct operand *operand)
{
    const struct values *other = &graph->fusion->values[!at->side];
    if (map_get(&other->contents, content_key(at, operand)))
        return true;
    if (graph->tolerance == 0 || operand->form->role != ROLE_TENSOR || !dtype_is_float(operand->form->dtype))
        return false;
    double largest_tolerated = graph->largest_tolerated;
    const struct held *held = map_get(&other->by_shape, shape_key(at, operand));
    for (int tried = 0; held && compare_operands(graph, operand, held->operand).relation != RELATION_EQUAL;)
        held = ++tried < MOST_CANDIDATES ? held->next : NULL;
    graph->largest_tolerated = largest_tolerated;
    return held != NULL;
}

static void index_op(struct graph *graph, const struct event *event, const struct traced_op *op)
{
    struct values *values = &graph->fusion->values[event->side];
    for (const struct operand *operand = op->operands; operand && operand < op->operands + op->operand_count;
         operand++) {
        if (!operand_is_data(operand) && operand->form->role != ROLE_GENERATOR)
            continue;
        map_increment(&values->contents, content_key(event, operand));
        if (graph->tolerance > 0 && operand->form->role == ROLE_TENSOR)
            hold(graph, &values->by_shape, shape_key(event, operand), event, operand);
    }
}

static bool has_read_output(const struct event *event)
{
    FOR_OPERANDS (operand, event)
        if (operand_written(operand) && operand_is_data(operand) &&
            event_use(event, operand)->fate & FATE_READ)
            return true;
    return false;
}

static void index_lone_operand(struct graph *graph, const struct event *event, const struct operand *operand)
{
    struct values *values = &graph->fusion->values[event->side];
    if (operand->form->role == ROLE_GENERATOR && !operand_written(operand))
        hold(graph, &values->draws, operand_content(operand), event, operand);
    if (!operand_is_data(operand) || value_shared(graph, event, operand))
        return;
    const struct use *use = event_use(event, operand);
    if (operand_written(operand)) {
        if (!(use->fate & (FATE_READ | FATE_OVERWRITTEN)) &&
            (event_is_fused(event) || !has_read_output(event)))
            hold(graph, &values->left, size_key(event, operand), event, operand);
    } else if (read_is_foreign(event, operand)) {
        hold(graph, &values->foreign, size_key(event, operand), event, operand);
    }
}

/* An op that both runs have says the most, and a backward region the least: it reads what was saved for it.
 */
static void note_reads(struct graph *graph, const struct event *event)
{
    FOR_OPERANDS (operand, event) {
        FOR_SOURCES (source, event_use(event, operand)) {
            if (event_aligned(source->event) || !operand_is_data(operand) ||
                !map_get(&graph->fusion->regions, hash_pointer(0, source->event)))
                continue;
            uint64_t key = hash_pointer(0, source->written);
            const struct held *known = map_get(&graph->fusion->readers, key);
            if (!known ||
                (!known->event->partner && (event->partner || reads_saved(known->event, source->event))))
                hold(graph, &graph->fusion->readers, key, event, operand);
        }
    }
}

bool read_is_foreign(const struct event *event, const struct operand *read)
{
    FOR_SOURCES (source, event_use(event, read))
        if (!event_passive(source->event) && !source->event->agrees)
            return false;
    return form_is_row_major(read->form) && !(read->form->flags & OPERAND_WEIGHT);
}

static bool is_shared_input(struct graph *graph, const struct event *region, const struct operand *input,
                            bool or_clean)
{
    bool clean = event_use(region, input)->source_count > 0;
    FOR_SOURCES (source, event_use(region, input))
        clean &= (or_clean && map_get(&graph->fusion->clean, hash_pointer(0, source->written))) ||
                 (operand_is_data(source->written) && value_shared(graph, source->event, source->written));
    return clean || value_shared(graph, region, input);
}

bool fusion_input_is_clean(struct graph *graph, const struct event *event, const struct operand *read)
{
    return graph->fusion && map_get(&graph->fusion->regions, hash_pointer(0, event)) &&
           operand_is_data(read) && is_shared_input(graph, event, read, true);
}

bool input_agrees(struct graph *graph, const struct event *region, const struct operand *read, bool or_clean)
{
    FOR_OPERANDS (input, region)
        if (input->storage == read->storage && !operand_written(input) && operand_is_data(input) &&
            is_shared_input(graph, region, input, or_clean))
            return true;
    return false;
}

void fusion_index(struct graph *graph)
{
    if (graph->fusion)
        return;
    graph->fusion = allocate(1, sizeof *graph->fusion);
    for (int side = 0; side < SIDES; side++) {
        FOR_EVENTS (event, &graph->runs[side]) {
            index_op(graph, event, event->op);
            if (!event_is_fused(event))
                continue;
            for (const struct traced_op *op = first_record(event); op < event->op; op++)
                if (is_record_of(op, event))
                    index_op(graph, event, op);
            if (event_aligned(event))
                continue;
            map_increment(&graph->fusion->values[side].lanes, lane_key(event));
            *map_slot(&graph->fusion->regions, hash_pointer(0, event)) =
                arena_allocate(graph->arena, 1, sizeof(struct judgement));
        }
    }
    for (int side = 0; side < SIDES; side++) {
        FOR_EVENTS (event, &graph->runs[side]) {
            note_reads(graph, event);
            if (event_aligned(event) || event_passive(event))
                continue;
            map_increment(&graph->fusion->values[side].working, lane_key(event));
            map_increment(&graph->fusion->values[side].signatures, signature_key(event, event->op));
            FOR_OPERANDS (operand, event)
                index_lone_operand(graph, event, operand);
        }
    }
}

void fusion_free(struct graph *graph)
{
    if (!graph->fusion)
        return;
    for (struct values *values = graph->fusion->values; values < graph->fusion->values + SIDES; values++) {
        struct map *maps[] = {&values->contents, &values->by_shape, &values->signatures, &values->lanes,
                              &values->working,  &values->draws,    &values->foreign,    &values->left};
        for (size_t i = 0; i < COUNT_OF(maps); i++)
            map_free(maps[i]);
    }
    map_free(&graph->fusion->readers);
    map_free(&graph->fusion->clean);
    map_free(&graph->fusion->regions);
    free(graph->fusion);
}
