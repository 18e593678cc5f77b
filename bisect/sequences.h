/* The sequences whose tokens a model's rows belong to, such as a server's requests. */
#pragma once

#include "bisect/graph.h"

struct sequence {
    struct token *first, *last;
    int64_t prompt_end;  /* the position after the last token that was not sampled */
    int64_t sampled;     /* the token that is due next, or -1 */
    uint64_t match;      /* the same for counterparts in both runs; 0 if it has none */
    int64_t shared_from; /* the first position that its counterparts compute too */
    size_t others;       /* sequences of its run that have no counterpart */
};

struct token {
    struct sequence *sequence;
    struct token *next;
    const struct event *lookup;
    int64_t value, position;
    bool bystander; /* the other run was never asked for it */
};

/* Sets the events' tokens. Call it before ops are paired. */
void sequences_match(struct graph *graph);

static inline bool event_is_bystander(const struct event *event)
{
    return event->token && event->token->bystander;
}
