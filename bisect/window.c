#include "bisect/window.h"

#include "util/hash.h"

size_t window_section(const struct window *window, const struct trace_file *process,
                      const struct traced_op *op)
{
    return section_at(window->sectioning,
                      window->sectioning->by_order ? op->order - process->ops.items[0].order : op->step);
}

static size_t section_of_event(const struct window *window, const struct event *event)
{
    return window_section(window, event->process, event->op);
}

/* Whether it lies before the core's orders, among them, or after them: -1, 0 or 1. */
static int place_in_core(const struct window *window, const struct event *event)
{
    const struct order_range *orders = &window->orders[event->side];
    if (event->process != window->long_processes[event->side])
        return 0;
    return event->op->order < orders->first ? -1 : event->op->order >= orders->end;
}

static void note_lone(struct map *lone, const struct event *event)
{
    uint64_t key = hash_pointer(0, event->info->name);
    if (op_is_record(event->op))
        key = hash_pointer(key, event->op->operands->form->name);
    void **sides = map_slot(lone, key);
    *sides = (void *)((uintptr_t)*sides | (uintptr_t)1 << event->side);
}

void window_count(const struct graph *graph)
{
    struct window *window = graph->window;
    for (int side = 0; window && window->counts && side < SIDES; side++) {
        FOR_EVENTS (event, &graph->runs[side]) {
            bool agrees = side == SIDE_A && event_agrees(event);
            window->agreeing_in_lead += agrees && place_in_core(window, event) < 0;
            if (!window_holds(window, event->step) || place_in_core(window, event) != 0)
                continue;
            if (window->lone && !event_aligned(event) && !event_passive(event))
                note_lone(window->lone, event);
            struct op_counts *counts = &window->counts[section_of_event(window, event)];
            counts->ops[side]++;
            counts->unmatched[side] += !event_aligned(event) && !event_passive(event);
            counts->matched += side == SIDE_A && event_aligned(event);
            counts->agreeing += agrees;
            counts->helpers_agreeing += agrees && event->background && event->process->state.progress == 0;
        }
    }
}

void window_count_steps(const struct graph *graph, uint32_t agreed, bool diverged)
{
    struct window *window = graph->window;
    if (window && diverged)
        window->tier = REACH_WEIGHTS;
    for (int side = 0; window && window->counts && side < SIDES; side++) {
        FOR_EVENTS (event, &graph->runs[side]) {
            struct op_counts *counts = &window->counts[section_of_event(window, event)];
            if (!window_holds(window, event->step))
                continue;
            counts->ops[side]++;
            counts->matched += side == SIDE_A && (diverged || event->step < agreed);
            counts->agreeing += side == SIDE_A && event->step < agreed;
        }
    }
}

static void add_lost_write(struct window *window, struct lost_write lost)
{
    for (size_t i = 0; i < window->lost_count && i < MOST_LOST_WRITES; i++)
        if (window->lost[i].side == lost.side && window->lost[i].process == lost.process &&
            window->lost[i].storage == lost.storage)
            return;
    if (window->lost_count < MOST_LOST_WRITES)
        window->lost[window->lost_count] = lost;
    window->lost_count++;
}

void window_check_writers(const struct graph *graph, const struct claim *claim)
{
    struct window *window = graph->window;
    for (int side = 0; window && window->unbroken > 0 && side < SIDES; side++) {
        const struct operand *read = claim->aspect.operands[side];
        const struct event *event = node_event(claim->node, side);
        /* A claim about pieces may be about an operand of any of them. */
        if (!read || !event || claim->node->piece_count[side] > 1 || operand_written(read) ||
            !read->storage || read->form->flags & OPERAND_FRESH || event_is_host_call(event) ||
            !window_holds(window, event->step) || section_of_event(window, event) < window->unbroken)
            continue;
        const struct use *use = event_use(event, read);
        const struct event *writer = use->source_count ? use->sources[use->source_count - 1].event : NULL;
        if (!writer ||
            (writer->process == event->process && section_of_event(window, writer) < window->unbroken))
            add_lost_write(
                window,
                (struct lost_write){side, (size_t)(event->process - graph->runs[side].trace->processes.items),
                                    read->storage});
    }
}

bool window_admits(const struct graph *graph, const struct claim *claim, uint32_t step, enum reach tier)
{
    struct window *window = graph->window;
    if (!window)
        return true;
    /* What only one run did may come to light many steps later. */
    const struct event *shown = node_any_event(claim->node);
    int place = place_in_core(window, claim->at) < 0 ? -(place_in_core(window, shown) < 0)
                                                     : place_in_core(window, claim->at);
    bool admitted = place == 0 &&
                    (window_holds(window, step) || (shown->step > step && window_holds(window, shown->step)));
    int *furthest = admitted                                 ? &window->tier
                    : step < window->first_step || place < 0 ? &window->tier_before
                                                             : &window->tier_after;
    *furthest = (int)tier > *furthest ? (int)tier : *furthest;
    return admitted;
}
