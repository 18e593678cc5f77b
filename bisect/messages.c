#include "bisect/messages.h"

#include "util/hash.h"

static struct message *read_message(const struct event *event, struct arena *arena)
{
    const struct traced_op *op = event->op;
    enum message_kind kind = mpi_call_kind(op);
    if (kind == MESSAGE_NONE)
        return NULL;
    const struct message message = {kind, op_operand_named(op, MPI_INPUT), op_operand_named(op, MPI_OUTPUT),
                                    op_operand_named(op, MPI_MATCHED_SOURCE),
                                    op_operand_named(op, MPI_REDUCTION_ARGUMENT) != NULL};
    return arena_copy(arena, &message, sizeof message);
}

static void **find_meeting(const struct event *event, struct map *counts, struct map *meetings)
{
    uint64_t key = mpi_call_key(event->op, event->message->kind, event->process->rank);
    uint64_t caller = hash_mix(hash_mix(key, event->message->kind), (uint64_t)event->process->rank);
    return map_slot(meetings, hash_mix(key, map_increment(counts, caller)));
}

void messages_connect(struct run *run, struct arena *arena)
{
    struct map counts = {0}, meetings = {0};
    FOR_EVENTS (event, run) {
        struct message *message = event->message = read_message(event, arena);
        if (!message || message->kind == MESSAGE_RECEIVE)
            continue;
        void **meeting = find_meeting(event, &counts, &meetings);
        struct event *first = *meeting = *meeting ? *meeting : event;
        if (message->kind == MESSAGE_COLLECTIVE)
            message->giver = first;
        if (first != event) {
            message->next = first->message->next;
            first->message->next = event;
        }
    }
    FOR_EVENTS (event, run)
        if (event->message && event->message->kind == MESSAGE_RECEIVE)
            event->message->giver = *find_meeting(event, &counts, &meetings);
    map_free(&counts);
    map_free(&meetings);
}

uint64_t message_route(const struct event *event)
{
    if (!event->message)
        return 0;
    uint64_t key = event_identity(event);
    FOR_OPERANDS (operand, event)
        if (operand->form->role == ROLE_ARGUMENT)
            key = hash_mix(key, operand_content(operand));
    return key;
}

void messages_link(struct graph *graph)
{
    for (int side = 0; side < SIDES; side++) {
        struct event *last = NULL;
        FOR_EVENTS (event, &graph->runs[side]) {
            last = event->position > 0 ? last : NULL;
            if (event->message)
                event->message->earlier = last;
            if (event->partner && !event->agrees && !event_passive(event) && !op_uncovered(event->op))
                last = event;
        }
    }
}

bool message_matched_another(const struct event *event)
{
    const struct message *other = event->partner ? event->partner->message : NULL;
    return other && other->match && event->message->match &&
           !digest_equal(other->match->digest, event->message->match->digest);
}

static void follow_earlier(struct graph *graph, const struct event *event)
{
    if (event->message->earlier)
        graph_add_parent(graph, graph_node_of(graph, event->message->earlier));
}

static bool inputs_differ(const struct event *event)
{
    const struct traced_op *other = event->partner->op;
    FOR_OPERANDS (operand, event) {
        size_t index = (size_t)(operand - event->op->operands);
        if (!operand_written(operand) &&
            (index >= other->operand_count ||
             operand_content(operand) != operand_content(&other->operands[index])))
            return true;
    }
    return false;
}

/* Whether the giver's counterpart gave to the taker's. */
static bool met_in_both(const struct event *taker, const struct event *giver)
{
    const struct event *other = giver->partner;
    if (!other || !other->message || !taker->partner->message)
        return false;
    return taker->partner->message->giver ==
           (other->message->kind == MESSAGE_SEND ? other : other->message->giver);
}

/* Only a call whose own inputs agree looks to its peers, so those of one collective form no cycle. */
void follow_message(struct graph *graph, struct node *node)
{
    struct event *event = node_any_event(node);
    if (!event->message->output || graph->merged || !node_is_pair(node) || !event->partner ||
        inputs_differ(event))
        return;
    if (message_matched_another(event) || !event->message->giver) {
        follow_earlier(graph, event);
        return;
    }
    FOR_GIVERS (giver, event) {
        if (giver == event)
            continue;
        if (giver->partner && !giver->agrees && inputs_differ(giver))
            graph_add_parent(graph, graph_node_of(graph, giver));
        if (met_in_both(event, giver))
            continue;
        /* The ranks are out of step, and the reason lies further back. */
        follow_earlier(graph, giver);
        follow_earlier(graph, event);
        if (event->partner->message && event->partner->message->giver)
            follow_earlier(graph, event->partner->message->giver);
    }
}

/* What a rank gives or is sent is its own share. What all of them make together is the same on paper. */
void message_refine(const struct node *node, struct aspect *aspect)
{
    const struct event *a = node_event(node, SIDE_A), *b = node_event(node, SIDE_B);
    const struct operand *operand = aspect->operands[SIDE_A];
    if (!a->message || !b->message || aspect->relation == RELATION_EQUAL ||
        aspect->relation == RELATION_UNKNOWN)
        return;
    bool is_share = !operand_written(operand) || a->message->kind != MESSAGE_COLLECTIVE;
    if (message_is_timed(a) && message_is_timed(b))
        aspect->relation = RELATION_EQUAL;
    else if (is_share && aspect->relation != RELATION_PARTIAL)
        aspect->relation = RELATION_OPAQUE;
    else if (!is_share && a->message->reduces && aspect->relation == RELATION_OPAQUE &&
             dtype_is_float(operand->form->dtype) && !aspect->sharded &&
             operand->form->shape == aspect->operands[SIDE_B]->form->shape)
        aspect->relation = RELATION_DIFFERENT;
}
