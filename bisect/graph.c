#include "bisect/graph.h"

#include "util/hash.h"

struct node *graph_node(struct graph *graph, struct event *a, struct event *b, bool inputs_only)
{
    void **slot = map_slot(&graph->nodes, hash_pointer(hash_pointer(inputs_only, a), b));
    if (!*slot) {
        struct event **events = arena_copy(graph->arena, (struct event *[SIDES]){a, b}, SIDES * sizeof a);
        const struct node node = {{events, events + 1}, {a != NULL, b != NULL}, {1, 1}, inputs_only};
        *slot = arena_copy(graph->arena, &node, sizeof node);
    }
    return *slot;
}

struct node *graph_node_of(struct graph *graph, struct event *event)
{
    if (event->group || event->agrees || event_passive(event))
        return event->group;
    return event->side == SIDE_A ? graph_node(graph, event, event->partner, false)
                                 : graph_node(graph, event->partner, event, false);
}

void graph_add_parent(struct graph *graph, struct node *parent)
{
    if (parent)
        LIST_ADD(graph->edges, parent);
}

void graph_add_claim(struct graph *graph, struct claim claim)
{
    claim.end_edge = graph->edges.count;
    if (!claim.at)
        claim.at = node_any_event(claim.node);
    LIST_ADD(graph->claims, claim);
}

static void open_node(struct graph *graph, struct node *node)
{
    node->state = NODE_OPEN;
    node->first_edge = graph->edges.count;
    node->first_claim = graph->claims.count;
    examine_node(graph, node);
    node->end_edge = graph->edges.count;
    node->end_claim = graph->claims.count;
}

static bool claim_holds(const struct graph *graph, const struct claim *claim)
{
    /* Another way to the same bits, such as x * 0.5 for x / 2. */
    if (claim->clue == CLUE_ARGUMENT && claim->node->absorbs && claim->node->output.distance == 0)
        return false;
    bool input_differs =
        claim->aspect.relation == RELATION_DIFFERENT && !operand_written(aspect_operand(&claim->aspect));
    for (size_t i = claim->first_edge; i < claim->end_edge && claim->condition != HOLDS_ALWAYS; i++) {
        const struct node *parent = graph->edges.items[i];
        if ((input_differs ? parent->explained : parent->claimed) &&
            (parent->real || claim->condition == HOLDS_UNLESS_CLAIMED))
            return false;
    }
    return true;
}

static void close_node(struct graph *graph, struct node *node)
{
    for (size_t i = node->first_edge; i < node->end_edge; i++) {
        node->real |= graph->edges.items[i]->real;
        node->uses_factor &= !graph->edges.items[i]->real;
        node->claimed |= graph->edges.items[i]->claimed;
        node->explained |= graph->edges.items[i]->explained;
    }
    for (size_t i = node->first_claim; i < node->end_claim; i++) {
        struct claim *claim = &graph->claims.items[i];
        claim->holds = claim_holds(graph, claim);
        node->claimed |= claim->holds;
        node->explained |= claim->holds && (claim->clue != CLUE_SCALED || !graph->split);
        /* Above such an op are only partial sums and factors that were in order until it came. */
        if (claim->holds && claim->condition == HOLDS_UNLESS_REAL)
            node->end_edge = node->first_edge;
    }
    node->explained |= node->claimed && node->real;
    if (node->per_piece_result && node->real && node->sink < REACH_RESULT)
        node->sink = REACH_RESULT;
    node->state = NODE_DONE;
    node->index = graph->order.count;
    node->first_step = node_any_event(node)->background ? NO_STEP : node_any_event(node)->step;
    LIST_ADD(graph->order, node);
}

/* Depth first, on a stack of its own: a chain of differences can be as long as the run. */
void graph_explore(struct graph *graph, struct node *node)
{
    if (!node || node->state != NODE_NEW)
        return;
    LIST(struct visit {
        struct node *node;
        size_t next_edge;
    })
    stack = {0};
    open_node(graph, node);
    LIST_ADD(stack, (struct visit){node, node->first_edge});
    while (stack.count > 0) {
        struct visit *top = &stack.items[stack.count - 1];
        if (top->next_edge == top->node->end_edge) {
            close_node(graph, top->node);
            stack.count--;
            continue;
        }
        struct node *parent = graph->edges.items[top->next_edge++];
        if (parent->state == NODE_NEW) {
            open_node(graph, parent);
            LIST_ADD(stack, (struct visit){parent, parent->first_edge});
        }
    }
    free(stack.items);
}

void graph_spread_reach(struct graph *graph)
{
    for (size_t i = graph->order.count; i-- > 0;) {
        struct node *node = graph->order.items[i];
        if (node->sink > node->reach)
            node->reach = node->sink;
        enum reach passed = node->absorbs ? REACH_FADES : node->reach;
        for (size_t edge = node->first_edge; edge < node->end_edge; edge++) {
            struct node *parent = graph->edges.items[edge];
            parent->reach = passed > parent->reach ? passed : parent->reach;
            parent->uses_factor |= node->uses_factor && !node->absorbs;
            parent->first_step =
                node->first_step < parent->first_step ? node->first_step : parent->first_step;
        }
    }
}

void graph_free(struct graph *graph)
{
    map_free(&graph->nodes);
    map_free(&graph->exports);
    map_free(&graph->first_readers);
    free(graph->groups.items);
    free(graph->order.items);
    free(graph->edges.items);
    free(graph->claims.items);
    free(graph->aspects.items);
}
