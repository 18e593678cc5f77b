/* Makes the claims of regions that have no partner. */
#include "bisect/fusion.h"
#include "bisect/window.h"
#include "util/hash.h"

static struct judgement *judgement_of(const struct graph *graph, const struct event *event)
{
    return graph->fusion ? map_get(&graph->fusion->regions, hash_pointer(0, event)) : NULL;
}

/* Returns false if other work went into an input: what reads the region's outputs then makes the claim. */
static bool judge_inputs(struct graph *graph, const struct event *region, struct judgement *judgement)
{
    FOR_OPERANDS (input, region) {
        if (operand_written(input) || !operand_is_data(input) || value_shared(graph, region, input))
            continue;
        FOR_SOURCES (source, event_use(region, input))
            if (!event_aligned(source->event) && !event_passive(source->event) &&
                !event_is_fused(source->event) && operand_is_data(source->written) &&
                !value_shared(graph, source->event, source->written))
                return false;
        const struct held *other =
            map_get(&graph->fusion->values[!region->side].foreign, size_key(region, input));
        if (!other || judgement->entry || !read_is_foreign(region, input))
            continue;
        while (other->next)
            other = other->next;
        judgement->entry = other;
        judgement->input = input;
    }
    return true;
}

/* A region's results are compared even if no op reads them. */
static enum reach left_behind(struct graph *graph, const struct event *region,
                              const struct interior *interior)
{
    for (size_t i = 0; i < interior->buffers.count; i++) {
        const struct buffer *buffer = interior->buffers.items[i];
        if (buffer->standing != BUFFER_DIFFERS || buffer->witness != region->op)
            continue;
        unsigned fate = event_use(region, buffer->seen_as)->fate;
        bool is_state = !(buffer->seen_as->form->flags & OPERAND_FRESH);
        if (is_state && fate & FATE_TRAINED)
            return REACH_WEIGHTS;
        if (!(fate & FATE_OVERWRITTEN) && (is_state || (region->final && !(fate & FATE_READ))))
            return REACH_RESULT;
    }
    bool any_output = false;
    FOR_OPERANDS (operand, region) {
        if (!operand_written(operand) || !operand_is_data(operand))
            continue;
        if (event_use(region, operand)->fate & FATE_READ || value_shared(graph, region, operand))
            return REACH_NONE;
        any_output = true;
    }
    bool other_works = map_get(&graph->fusion->values[!region->side].working, lane_key(region));
    return any_output && region->final && other_works ? REACH_RESULT : REACH_NONE;
}

static void judge(struct graph *graph, const struct event *region, struct judgement *judgement)
{
    struct interior interior;
    interior_read(&interior, graph, region);
    judgement->sink = left_behind(graph, region, &interior);
    bool differs = first_differing(&interior) || stray_draw(graph, region) || judgement->sink != REACH_NONE;
    bool other_works = map_get(&graph->fusion->values[!region->side].working, lane_key(region));
    judgement->claims = differs && other_works && judge_inputs(graph, region, judgement);
    graph->fusion->any_claim |= judgement->claims;
    judgement->agrees = !differs && other_works;
    interior_free(&interior);
}

void fusion_prepare(struct graph *graph)
{
    for (int side = 0; side < SIDES && !graph->split; side++) {
        FOR_EVENTS (event, &graph->runs[side]) {
            if (event_aligned(event) || !event_is_fused(event))
                continue;
            fusion_index(graph);
            judge(graph, event, judgement_of(graph, event));
        }
    }
}

void fusion_claim(struct graph *graph, struct node *node)
{
    const struct event *region = node_any_event(node);
    const struct judgement *judgement = judgement_of(graph, region);
    if (!judgement || !judgement->claims)
        return;
    struct claim claim = {node, CLUE_FUSED, HOLDS_UNLESS_CLAIMED, node->first_edge};
    if (judgement->entry) {
        claim.clue = CLUE_FOREIGN;
        claim.at = judgement->entry->event;
        claim.aspect = (struct aspect){.relation = RELATION_DIFFERENT, .distance = NO_DISTANCE};
        claim.aspect.operands[region->side] = judgement->input;
        claim.aspect.operands[!region->side] = judgement->entry->operand;
    }
    node->real = true;
    node->sink = judgement->sink;
    graph_add_claim(graph, claim);
}

void fusion_explore(struct graph *graph)
{
    for (int side = 0; side < SIDES && graph->fusion; side++) {
        FOR_EVENTS (event, &graph->runs[side]) {
            const struct judgement *judgement = judgement_of(graph, event);
            if (judgement && judgement->claims && judgement->sink != REACH_NONE)
                graph_explore(graph, graph_node_of(graph, event));
        }
    }
}

bool fusion_covers(const struct graph *graph, const struct event *event)
{
    if (!graph->fusion)
        return false;
    const struct judgement *judgement = judgement_of(graph, event);
    if (judgement)
        return judgement->claims || judgement->agrees;
    return graph->fusion->any_claim && map_get(&graph->fusion->values[!event->side].lanes, lane_key(event));
}

void fusion_count(struct finding *finding, const struct graph *graph)
{
    for (int side = 0; side < SIDES && graph->fusion; side++)
        FOR_EVENTS (event, &graph->runs[side])
            finding->regions_compared[side] += window_holds(graph->window, event->step) &&
                                               judgement_of(graph, event) && fusion_covers(graph, event);
}
