/* Finds a differing buffer's counterpart in the run that works op by op, and the ops that lead to it. They
 * are what the kernel was generated from, with lines and layers that no compiler's cache has made stale. */
#include "bisect/fusion.h"
#include "util/hash.h"

enum {
    LONGEST_SLICE = 256,
    /* How far apart two ops of one source line may be. */
    LONGEST_LINE = 64
};

struct search {
    struct graph *graph;
    const struct event *region;
    const struct event *from, *end; /* in the other run */
};

static bool stands_in(const struct search *search, const struct event *event)
{
    return !event_aligned(event) && !event_passive(event) && lane_key(event) == lane_key(search->region);
}

/* After the partner of the last op before the region, where a program without steps calls it many times. */
static const struct event *anchor(const struct search *search)
{
    const struct event *region = search->region;
    for (const struct event *event = region; event-- > region - region->position;)
        if (event->partner && !event_passive(event) && event->op->thread == region->op->thread)
            return event->partner;
    return search->graph->runs[!region->side].events;
}

static uint32_t tensor_index(const struct traced_op *op, const struct operand *operand)
{
    uint32_t index = 0;
    for (const struct operand *other = op->operands; other < operand; other++)
        index += other->form->role == ROLE_TENSOR && operand_written(other) == operand_written(operand);
    return index;
}

static const struct operand *same_place(const struct event *event, const struct traced_op *op,
                                        const struct operand *operand)
{
    uint32_t index = tensor_index(op, operand);
    FOR_OPERANDS (other, event)
        if (other->form->role == ROLE_TENSOR && operand_written(other) == operand_written(operand) &&
            index-- == 0)
            return other;
    return NULL;
}

/* The same op, with as many equal inputs as can be found: its weight tells one layer from another. */
static struct held find_same_op(const struct search *search, const struct buffer *buffer)
{
    const struct traced_op *op = buffer->witness;
    struct held best = {0};
    int best_score = -1;
    for (const struct event *event = search->from; event < search->end; event++) {
        if (event->info->name != op->info->name || !stands_in(search, event) ||
            signature_key(event, event->op) != signature_key(search->region, op))
            continue;
        const struct operand *operand = same_place(event, op, buffer->seen_as);
        if (!operand || value_shared(search->graph, event, operand))
            continue;
        int score = 0;
        for (const struct operand *read = op->operands; read < op->operands + op->operand_count; read++) {
            const struct operand *other = operand_is_data(read) ? same_place(event, op, read) : NULL;
            score += other && operand_content(other) == operand_content(read);
        }
        if (score > best_score) {
            best = (struct held){event, operand};
            best_score = score;
        }
    }
    return best;
}

bool on_line_of(const struct event *event, const struct buffer *buffer, const struct event *region)
{
    const struct frame *line = site_location(buffer->op->info->site),
                       *other = site_location(event->info->site);
    bool has_line = line && buffer->op->info->site != region->info->site;
    return !has_line || (other && line->file == other->file && line->line == other->line);
}

static const struct operand *like_output(const struct search *search, const struct event *event,
                                         const struct operand *output)
{
    if (!stands_in(search, event))
        return NULL;
    FOR_OPERANDS (operand, event)
        if (operand_written(operand) && operand_is_data(operand) &&
            size_key(event, operand) == size_key(search->region, output) &&
            (output->form->flags & OPERAND_FRESH || !(operand->form->flags & OPERAND_FRESH)) &&
            !value_shared(search->graph, event, operand))
            return operand;
    return NULL;
}

static bool reads_from(const struct event *event, const struct event *writer)
{
    FOR_OPERANDS (operand, event)
        FOR_SOURCES (source, event_use(event, operand))
            if (source->event == writer)
                return true;
    return false;
}

/* The last value of that size which the buffer's source line makes. */
static struct held find_on_line(const struct search *search, const struct buffer *buffer)
{
    struct held found = {0};
    for (const struct event *event = search->from; event < search->end; event++) {
        if (found.event && event - found.event > LONGEST_LINE)
            break;
        const struct operand *operand = like_output(search, event, buffer->seen_as);
        if (operand && on_line_of(event, buffer, search->region) &&
            (!found.event || reads_from(event, found.event)))
            found = (struct held){event, operand};
    }
    return found;
}

static struct held find_counterpart(const struct search *search, const struct buffer *buffer)
{
    const struct fusion *fusion = search->graph->fusion;
    if (buffer->witness != search->region->op)
        return find_same_op(search, buffer);
    const struct held *reader = map_get(&fusion->readers, hash_pointer(0, buffer->seen_as));
    const struct event *partner = reader && !reader->event->tentative ? reader->event->partner : NULL;
    const struct operand *read = partner ? same_place(partner, reader->event->op, reader->operand) : NULL;
    if (read && !event_is_fused(partner))
        return (struct held){partner, read};
    const struct held *left =
        map_get(&fusion->values[!search->region->side].left, size_key(search->region, buffer->seen_as));
    struct held found = find_on_line(search, buffer);
    while (!found.event && left && left->next)
        left = left->next;
    return found.event || !left ? found : *left;
}

static void add_event(struct slice *slice, const struct event *event)
{
    for (size_t i = 0; i < slice->events.count; i++)
        if (slice->events.items[i] == event)
            return;
    if (slice->events.count < LONGEST_SLICE && !event_is_fused(event))
        LIST_ADD(slice->events, event);
}

static void add_writers(const struct search *search, struct slice *slice, const struct event *event,
                        const struct operand *read)
{
    if (operand_written(read) || !operand_is_data(read) || value_shared(search->graph, event, read))
        return;
    FOR_SOURCES (source, event_use(event, read))
        if (stands_in(search, source->event) && !value_shared(search->graph, source->event, source->written))
            add_event(slice, source->event);
}

static int by_position(const void *left, const void *right)
{
    return COMPARE(*(const struct event *const *)left, *(const struct event *const *)right);
}

struct slice slice_find(struct graph *graph, const struct event *region, const struct buffer *buffer)
{
    const struct run *other = &graph->runs[!region->side];
    struct search search = {graph, region, .end = other->events + other->count};
    search.from = anchor(&search);
    struct held found = find_counterpart(&search, buffer);
    search.from = other->events;
    if (!found.event)
        found = find_counterpart(&search, buffer);
    struct slice slice = {.counterpart = found.operand};
    if (found.event && operand_written(found.operand))
        add_event(&slice, found.event);
    else if (found.event)
        add_writers(&search, &slice, found.event, found.operand);
    for (size_t i = 0; i < slice.events.count; i++) {
        const struct event *event = slice.events.items[i];
        FOR_OPERANDS (operand, event)
            add_writers(&search, &slice, event, operand);
    }
    LIST_SORT(slice.events, by_position);
    return slice;
}

const struct event *draw_find(const struct graph *graph, const struct event *region,
                              const struct traced_op *draw)
{
    for (const struct operand *state = draw->operands; state < draw->operands + draw->operand_count;
         state++) {
        if (state->form->role != ROLE_GENERATOR || operand_written(state))
            continue;
        const struct held *held =
            map_get(&graph->fusion->values[!region->side].draws, operand_content(state));
        while (held && held->next && lane_key(held->event) != lane_key(region))
            held = held->next;
        return held && !event_is_fused(held->event) ? held->event : NULL;
    }
    return NULL;
}
