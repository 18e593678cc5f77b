/* Finds the places where the runs are seen to differ, and explores the graph from each. */
#include "bisect/fusion.h"
#include "bisect/messages.h"
#include "util/hash.h"

/* EXPORT_CLASSES for a value that explains nothing: a library's count of its ranks differs by design. */
static enum export_class classify(const struct graph *graph, const struct node *node,
                                  const struct aspect *aspect)
{
    const struct operand *operand = aspect_operand(aspect);
    const struct event *event = node_event(node, aspect->operands[SIDE_A] ? SIDE_A : SIDE_B);
    if (dtype_is_float(operand->form->dtype))
        return EXPORT_FLOATS;
    if (!event_in_library(event) || operand->form->count > 1)
        return EXPORT_INTEGERS;
    FOR_SOURCES (source, event_use(event, operand))
        if (event_draws(source->event))
            return EXPORT_SEEDS;
    return graph->split ? EXPORT_CLASSES : EXPORT_INTEGERS;
}

/* The class of the first differing operand, or EXPORT_CLASSES if none differs. */
static enum export_class first_difference(struct graph *graph, const struct node *node)
{
    compare_node(graph, node);
    for (size_t i = 0; i < graph->aspects.count; i++) {
        const struct aspect *aspect = &graph->aspects.items[i];
        if (aspect->relation == RELATION_DIFFERENT || aspect->relation == RELATION_SCALED)
            return classify(graph, node, aspect);
    }
    return EXPORT_CLASSES;
}

static void find_exports(struct graph *graph)
{
    FOR_EVENTS (event, &graph->runs[SIDE_A]) {
        struct node *node = event->info->kind == OP_EXPORT && event_aligned(event) && !event->tentative
                                ? graph_node_of(graph, event)
                                : NULL;
        enum export_class class = node ? first_difference(graph, node) : EXPORT_CLASSES;
        void **first = class < EXPORT_CLASSES ? map_slot(&graph->exports, export_key(event, class)) : NULL;
        if (first && !*first)
            *first = node;
    }
}

void explore_differences(struct graph *graph)
{
    fusion_prepare(graph);
    find_exports(graph);
    host_calls_link(graph);
    messages_link(graph);
    FOR_EVENTS (event, &graph->runs[SIDE_A])
        if (event_aligned(event))
            graph_explore(graph, graph_node_of(graph, event));
    fusion_explore(graph);
    if (!graph->incomplete)
        explore_endings(graph);
    graph_spread_reach(graph);
}
