/* Library calls on the host, outside any framework. Between them runs code that no probe sees, and that may
 * carry any result to any later call. So only the first difference in a process can have entered. */
#include "bisect/graph.h"

static bool differs(struct graph *graph, const struct node *node)
{
    compare_node(graph, node);
    for (size_t i = 0; i < graph->aspects.count; i++) {
        const struct aspect *aspect = &graph->aspects.items[i];
        /* A framework's op may be handed what it makes no use of. */
        bool counts = operand_written(aspect_operand(aspect)) || event_is_host_call(node_any_event(node));
        if (counts && (aspect->relation == RELATION_DIFFERENT || aspect->relation == RELATION_SCALED))
            return true;
    }
    return false;
}

static bool inputs_agree(struct graph *graph, const struct node *node)
{
    compare_node(graph, node);
    for (size_t i = 0; i < graph->aspects.count; i++)
        if (!operand_written(aspect_operand(&graph->aspects.items[i])) &&
            graph->aspects.items[i].relation != RELATION_EQUAL)
            return false;
    return true;
}

/* Returns the process's first difference. */
static struct event *link_process(struct graph *graph, struct event *begin, const struct event *end)
{
    struct event *first = NULL;
    struct node *last = NULL;
    for (struct event *event = begin; event < end; event++) {
        struct node *node =
            event_aligned(event) && !event_passive(event) ? graph_node_of(graph, event) : NULL;
        if (!node || node_event(node, SIDE_A) != event)
            continue;
        node->earlier_difference = last;
        if (differs(graph, node)) {
            first = first ? first : event;
            last = node;
        }
    }
    return first;
}

/* The processes of one rank also hand values to one another unseen, by a fork, a pipe or a file. */
static void link_rank(struct graph *graph, struct event *const *firsts, size_t count)
{
    struct node *source = NULL;
    for (size_t i = 0; i < count && !source; i++)
        if (inputs_agree(graph, graph_node_of(graph, firsts[i])))
            source = graph_node_of(graph, firsts[i]);
    source = source ? source : graph_node_of(graph, firsts[0]);
    for (size_t i = 0; i < count; i++)
        if (graph_node_of(graph, firsts[i]) != source)
            graph_node_of(graph, firsts[i])->earlier_difference = source;
}

void host_calls_link(struct graph *graph)
{
    const struct run *run = &graph->runs[SIDE_A];
    bool any = false;
    FOR_EVENTS (event, run)
        any |= event_is_host_call(event) || event_is_row(event);
    LIST(struct event *) firsts = {0};
    for (size_t i = 0; any && i < run->trace->processes.count; i++) {
        struct event *first = link_process(graph, run->events + run->process_starts[i],
                                           run->events + run->process_starts[i + 1]);
        if (first)
            LIST_ADD(firsts, first);
    }
    for (size_t begin = 0, end = 0; begin < firsts.count; begin = end) {
        while (end < firsts.count && firsts.items[end]->process->rank == firsts.items[begin]->process->rank)
            end++;
        link_rank(graph, firsts.items + begin, end - begin);
    }
    graph->first_difference = firsts.count ? firsts.items[0] : NULL;
    free(firsts.items);
}

/* The op that left exactly what is read, if there is one. */
static struct event *proven_writer(const struct event *event, const struct operand *read)
{
    const struct use *use = read ? event_use(event, read) : NULL;
    const struct source *last = use ? last_source(use) : NULL;
    return last && !event_passive(last->event) && operand_hashed(last->written) && operand_hashed(read) &&
                   operand_bytes(last->written) == operand_bytes(read) &&
                   digest_equal(last->written->digest, read->digest)
               ? last->event
               : NULL;
}

void follow_host_input(struct graph *graph, struct claim claim)
{
    const struct node *node = claim.node;
    bool is_tensor = aspect_operand(&claim.aspect)->form->role == ROLE_TENSOR;
    claim.clue = is_tensor ? CLUE_FOREIGN : CLUE_ARGUMENT;
    claim.condition = HOLDS_UNLESS_CLAIMED;
    /* Run A's order alone decides what is earlier: the threads of B may have taken other turns. */
    if (claim.aspect.operands[SIDE_A])
        follow_sources(graph, node_event(node, SIDE_A), claim.aspect.operands[SIDE_A]);
    graph_add_parent(graph, node->earlier_difference);
    for (int side = 0; side < SIDES; side++) {
        struct event *writer = proven_writer(node_event(node, side), claim.aspect.operands[side]);
        claim.writers[side] = writer;
        if (writer && !event_aligned(writer)) {
            claim.clue = CLUE_OTHER_WORK;
            claim.at = writer;
        }
    }
    graph_add_claim(graph, claim);
}
