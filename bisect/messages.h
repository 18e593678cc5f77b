/* MPI calls: who gave each its data, and what follows from that. */
#pragma once

#include "bisect/graph.h"
#include "trace/mpi_calls.h"

/* What the difference in a call's input is; each is less harmless than the one before. */
enum excuse {
    EXCUSE_UNNEEDED,
    EXCUSE_TIMING,
    EXCUSE_SETUP,        /* bytes that a framework's program passes around, such as an address */
    EXCUSE_MAYBE_TIMING, /* whole microseconds, which other numbers can be too */
    EXCUSE_AFTER_TIMING, /* a few numbers that may have been computed from one */
    EXCUSE_NONE
};

struct message {
    enum message_kind kind;
    const struct operand *input, *output, *match; /* any may be NULL */
    bool reduces;
    /* Where its output comes from: a receive's send, or the first of a collective's calls. May be NULL. */
    struct event *giver;
    struct event *next;    /* among the calls of a collective */
    struct event *earlier; /* the last op before it in its process that differs */
    enum excuse excuse;
};

#define FOR_GIVERS(each, event) \
    for (struct event * (each) = (event)->message->giver; (each); (each) = (each)->message->next)

/* messages.c: sets the events' messages. */
void messages_connect(struct run *run, struct arena *arena);

/* Equal for the calls that one site makes with the same arguments; 0 for other ops. */
uint64_t message_route(const struct event *event);

/* Once the runs are aligned. */
void messages_link(struct graph *graph);

/* Whether a wildcard receive was matched by another rank than its partner was. */
bool message_matched_another(const struct event *event);

/* Gives the node of a call the parents that may explain its output. */
void follow_message(struct graph *graph, struct node *node);

/* Corrects how an operand compares between runs on different numbers of ranks. */
void message_refine(const struct node *node, struct aspect *aspect);

/* timings.c: lets the calls agree that differ only in timings, and says so in the finding. */
void timings_set_aside(struct finding *finding, struct graph *graph);

/* The warning for so many calls that carried timings, of which that is the first. */
const char *timings_describe(struct arena *arena, size_t count, const struct traced_op *first);

/* Whether the call carries a timing, as far as one run can show. */
bool message_is_timed(const struct event *event);
