#include "bisect/messages.h"

#include "util/hash.h"

static const struct operand *named(const struct event *event, const char *name)
{
    FOR_OPERANDS (operand, event)
        if (strcmp(operand->form->name, name) == 0)
            return operand;
    return NULL;
}

static uint64_t number_of(const struct event *event, const char *name)
{
    const struct operand *operand = named(event, name);
    return operand ? operand->digest.low : 0;
}

static struct message *read_message(const struct event *event, struct arena *arena)
{
    if (event->info->kind != OP_COLLECTIVE || !event_is_host_call(event) || !named(event, MPI_GROUP_ARGUMENT))
        return NULL;
    const struct message message = {named(event, MPI_DESTINATION_ARGUMENT) ? MESSAGE_SEND
                                    : named(event, MPI_SOURCE_ARGUMENT)    ? MESSAGE_RECEIVE
                                                                           : MESSAGE_COLLECTIVE,
                                    named(event, MPI_INPUT), named(event, MPI_OUTPUT),
                                    named(event, MPI_MATCHED_SOURCE),
                                    named(event, MPI_REDUCTION_ARGUMENT) != NULL};
    return arena_copy(arena, &message, sizeof message);
}

/* Receives complete in any order, but each holds the bytes that were sent. */
static uint64_t envelope_key(const struct event *event)
{
    const struct message *message = event->message;
    bool sends = message->kind == MESSAGE_SEND;
    uint64_t own = (uint64_t)event->process->rank, key = number_of(event, MPI_GROUP_ARGUMENT);
    key = hash_mix(key,
                   sends ? own : number_of(event, message->match ? MPI_MATCHED_SOURCE : MPI_SOURCE_ARGUMENT));
    key = hash_mix(key, sends ? number_of(event, MPI_DESTINATION_ARGUMENT) : own);
    key = hash_mix(key, number_of(event, named(event, MPI_MATCHED_TAG) ? MPI_MATCHED_TAG : MPI_TAG_ARGUMENT));
    const struct operand *data = sends ? message->input : message->output;
    return data && operand_hashed(data) ? hash_mix(hash_mix(key, data->digest.low), data->digest.high) : key;
}

static uint64_t collective_key(const struct event *event)
{
    const struct operand *turn = named(event, MPI_TURN_OPERAND);
    return hash_mix(hash_pointer(number_of(event, MPI_GROUP_ARGUMENT), event->info->name),
                    turn ? turn->offset : 0);
}

/* The nth call of a rank with some key goes with the nth of the others. */
static void **find_meeting(const struct event *event, struct map *counts, struct map *meetings)
{
    uint64_t key = event->message->kind == MESSAGE_COLLECTIVE ? collective_key(event) : envelope_key(event);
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
