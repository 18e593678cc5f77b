/* A trace has tokens and positions, but not which request each belongs to. The order of the rows and the
 * tokens that were sampled tell that, and the prompts tell which requests two runs have in common. */
#include "bisect/sequences.h"

enum {
    /* More than a server has slots. */
    MOST_UNDER_WAY = 512
};

struct sequences {
    struct sequence **items;
    size_t count, capacity;
};

static int64_t value_of(const struct event *event, const char *name)
{
    double value = -1;
    FOR_OPERANDS (operand, event)
        if (strcmp(operand->form->name, name) == 0)
            operand_value(operand, &value);
    return (int64_t)value;
}

/* 0 if the token cannot be the sequence's next. */
static int fit(const struct sequence *sequence, const struct token *token)
{
    const struct token *last = sequence->last;
    if (last->position + 1 != token->position || last->lookup->process != token->lookup->process)
        return 0;
    if (sequence->sampled >= 0)
        return sequence->sampled == token->value ? 3 : 0;
    return last->lookup + 1 == token->lookup && sequence->prompt_end > last->position ? 2 : 1;
}

static void add_token(struct sequences *sequences, struct token *token, struct arena *arena)
{
    struct sequence *best = NULL;
    int best_fit = 0;
    for (size_t i = sequences->count > MOST_UNDER_WAY ? sequences->count - MOST_UNDER_WAY : 0;
         i < sequences->count; i++) {
        int own = fit(sequences->items[i], token);
        if (own > best_fit) {
            best = sequences->items[i];
            best_fit = own;
        }
    }
    if (best) {
        best->last->next = token;
    } else {
        best = arena_copy(arena, &(struct sequence){token, .prompt_end = token->position, .sampled = -1},
                          sizeof *best);
        LIST_ADD(*sequences, best);
    }
    best->prompt_end += best->sampled < 0 && best->prompt_end == token->position;
    best->last = token;
    best->sampled = -1;
    token->sequence = best;
}

static bool is_sampler(const struct event *event)
{
    return event_is_row(event) && !event->info->node && event->op->operand_count > 0;
}

static struct token *token_of_sources(const struct event *event)
{
    FOR_OPERANDS (operand, event)
        FOR_SOURCES (source, event_use(event, operand))
            if (source->event->token)
                return source->event->token;
    return NULL;
}

/* Two requests with one prompt have the same logits, and each is sampled from once. */
static struct token *token_with_logits(const struct event *sampler, const struct event *start)
{
    struct token *found = NULL;
    const struct op_info *last_node = NULL;
    for (const struct event *event = sampler; event-- > start;) {
        if (!event->info->node)
            continue;
        if (last_node && event->info->node != last_node->node)
            break;
        last_node = event->info;
        FOR_OPERANDS (operand, event)
            if (event->token && operand_written(operand) && event->token->sequence->sampled < 0 &&
                digest_equal(operand->digest, sampler->op->operands->digest))
                found = event->token;
    }
    return found;
}

static struct sequences find_sequences(struct run *run, struct arena *arena)
{
    struct sequences sequences = {0};
    FOR_EVENTS (event, run) {
        int64_t position = (int64_t)event_token_position(event);
        if (position >= 0) {
            const struct token token = {
                .lookup = event, .value = value_of(event, "token"), .position = position};
            add_token(&sequences, event->token = arena_copy(arena, &token, sizeof token), arena);
        } else if (is_sampler(event)) {
            event->token = token_with_logits(event, event - event->position);
            /* A grammar has struck candidates out, and the token is drawn again. */
            if (!event->token && event->position > 0 && is_sampler(event - 1))
                event->token = event[-1].token;
            if (event->token)
                event->token->sequence->sampled = value_of(event, "token");
        } else if (event_is_row(event)) {
            event->token = token_of_sources(event);
        }
    }
    return sequences;
}

/* How many tokens agree from the first position that both have; 0 if one in both prompts does not. */
static size_t agreement(const struct sequence *a, const struct sequence *b)
{
    const struct token *left = a->first, *right = b->first;
    int64_t start = left->position > right->position ? left->position : right->position;
    while (left && left->position < start)
        left = left->next;
    while (right && right->position < start)
        right = right->next;
    size_t count = 0;
    for (; left && right && left->value == right->value; left = left->next, right = right->next)
        count++;
    return left && right && left->position < a->prompt_end && left->position < b->prompt_end ? 0 : count;
}

static struct sequence *best_for(const struct sequence *sequence, const struct sequences *others,
                                 bool matched)
{
    struct sequence *best = NULL;
    size_t most = 0;
    for (size_t i = 0; i < others->count; i++) {
        struct sequence *other = others->items[i];
        bool eligible = matched ? other->match && sequence->prompt_end < other->prompt_end
                                : !other->match && sequence->prompt_end == other->prompt_end;
        size_t count = eligible ? agreement(sequence, other) : 0;
        best = count > most ? other : best;
        most = count > most ? count : most;
    }
    return best;
}

/* Returns whether any two have one prompt. */
static bool match_prompts(const struct sequences sequences[SIDES])
{
    uint64_t matches = 0;
    for (size_t i = 0; i < sequences[SIDE_A].count; i++) {
        struct sequence *a = sequences[SIDE_A].items[i], *b = best_for(a, &sequences[SIDE_B], false);
        /* A cached prompt shows only its last token, which several may end in. */
        struct sequence *rival = b ? best_for(b, &sequences[SIDE_A], false) : NULL;
        if (!b || (rival && agreement(rival, b) > agreement(a, b)))
            continue;
        a->match = b->match = ++matches;
        a->shared_from = b->first->position;
        b->shared_from = a->first->position;
    }
    return matches > 0;
}

/* An earlier turn of a conversation computes the start of a later one's prompt. */
static size_t match_turns(const struct sequences *own, const struct sequences *others)
{
    size_t unmatched = 0;
    for (size_t i = 0; i < own->count; i++) {
        struct sequence *turn = own->items[i], *whole = turn->match ? NULL : best_for(turn, others, true);
        if (whole && turn->first->position < whole->shared_from) {
            turn->match = whole->match;
            turn->shared_from = whole->first->position;
            whole->shared_from = turn->first->position;
        }
        unmatched += !turn->match;
    }
    return unmatched;
}

void sequences_match(struct graph *graph)
{
    struct sequences sequences[SIDES];
    for (int side = 0; side < SIDES; side++)
        sequences[side] = find_sequences(&graph->runs[side], graph->arena);
    bool any = match_prompts(sequences);
    const size_t others[] = {match_turns(&sequences[SIDE_A], &sequences[SIDE_B]),
                             match_turns(&sequences[SIDE_B], &sequences[SIDE_A])};
    /* Whole runs that each have a prompt of their own were given other input. */
    bool regions = graph->runs[SIDE_A].trace->region && graph->runs[SIDE_B].trace->region;
    bool excused = any && (regions || others[SIDE_A] == 0 || others[SIDE_B] == 0);
    for (int side = 0; side < SIDES; side++) {
        for (size_t i = 0; i < sequences[side].count; i++) {
            struct sequence *sequence = sequences[side].items[i];
            sequence->others = excused ? others[side] : 0;
            for (struct token *token = sequence->first; token; token = token->next)
                token->bystander = excused && (!sequence->match || token->position < sequence->shared_from);
        }
        free(sequences[side].items);
    }
}
