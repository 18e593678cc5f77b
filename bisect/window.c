#include "bisect/window.h"

uint64_t window_position(const struct window *window, const struct event *event)
{
    return position_of(window->sectioning, event->process, event->op);
}

uint64_t window_place(const struct window *window, const struct event *event)
{
    return window && window->sectioning->by_round ? event->op->order - event->process->first_order
                                                  : event->position;
}

/* Whether it lies before the core's positions, among them, or after them: -1, 0 or 1. */
static int place_in_core(const struct window *window, const struct event *event)
{
    const struct range_of_run *core = &window->core[event->side];
    uint64_t position = window_position(window, event);
    return position < core->first
               ? -1
               : position >= core->end && (!window->long_processes[event->side] ||
                                           event->process == window->long_processes[event->side]);
}

bool window_has_in_core(const struct window *window, const struct event *event)
{
    return window_holds(window, event->step) && place_in_core(window, event) == 0;
}

void window_note_lone(struct map *lone, uint64_t name, enum side side)
{
    void **sides = map_slot(lone, name);
    *sides = (void *)((uintptr_t)*sides | (uintptr_t)1 << side);
}

static bool in_lead(const struct window *window, const struct event *event)
{
    return event->step < window->first_step || place_in_core(window, event) < 0;
}

void window_count(const struct graph *graph)
{
    struct window *window = graph->window;
    for (int side = 0; window && side < SIDES; side++) {
        FOR_EVENTS (event, &graph->runs[side]) {
            bool agrees = side == SIDE_A && event_agrees(event);
            bool in_helper = event->background && event->process->state.progress == 0 &&
                             sectioning_has_steps(window->sectioning);
            window->agreeing_in_lead += agrees && !in_helper && in_lead(window, event);
            if (!window_has_in_core(window, event))
                continue;
            if (window->lone && !event_aligned(event) && !event_passive(event))
                window_note_lone(window->lone, op_name_key(event->op), side);
            struct op_counts *counts = &window->counts;
            counts->ops[side]++;
            counts->unmatched[side] += !event_aligned(event) && !event_passive(event);
            counts->matched += side == SIDE_A && event_aligned(event);
            counts->agreeing += agrees;
            counts->helpers_agreeing += agrees && in_helper;
        }
    }
}

void window_count_steps(const struct graph *graph, uint32_t agreed, bool diverged)
{
    struct window *window = graph->window;
    if (window && diverged)
        window->tier = REACH_WEIGHTS;
    for (int side = 0; window && side < SIDES; side++) {
        FOR_EVENTS (event, &graph->runs[side]) {
            window->agreeing_in_lead += side == SIDE_A && event->step < agreed && in_lead(window, event);
            if (!window_holds(window, event->step) || in_lead(window, event))
                continue;
            window->counts.ops[side]++;
            window->counts.matched += side == SIDE_A && (diverged || event->step < agreed);
            window->counts.agreeing += side == SIDE_A && event->step < agreed;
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
    for (int side = 0; window && side < SIDES; side++) {
        const struct operand *read = claim->aspect.operands[side];
        const struct event *event = node_event(claim->node, side);
        /* A claim about pieces may be about an operand of any of them. */
        if (!window->unbroken[side] || !read || !event || claim->node->piece_count[side] > 1 ||
            operand_written(read) || !read->storage || read->form->flags & OPERAND_FRESH ||
            event_is_host_call(event) || !window_has_in_core(window, event) ||
            window_position(window, event) < window->unbroken[side])
            continue;
        const struct use *use = event_use(event, read);
        const struct event *writer = use->source_count ? use->sources[use->source_count - 1].event : NULL;
        if (!writer ||
            (writer->process == event->process && window_position(window, writer) < window->unbroken[side]))
            add_lost_write(
                window,
                (struct lost_write){side, (size_t)(event->process - graph->runs[side].trace->processes.items),
                                    read->storage});
    }
}

static bool is_unjoined(const struct claim *claim)
{
    for (int side = 0; side < SIDES; side++) {
        const struct operand *read = claim->aspect.operands[side];
        const struct event *event = node_event(claim->node, side);
        if (!read || !event || operand_written(read) || read->form->role != ROLE_TENSOR)
            continue;
        const struct event *writer =
            claim->node->piece_count[side] > 1 ? NULL : last_writer(event_use(event, read));
        if (!writer || (writer->info->kind == OP_IMPORT && process_trains(event->process)))
            return true;
    }
    return false;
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
    window->unjoined |= admitted && is_unjoined(claim);
    int *furthest = admitted                                 ? &window->tier
                    : step < window->first_step || place < 0 ? &window->tier_before
                                                             : &window->tier_after;
    *furthest = (int)tier > *furthest ? (int)tier : *furthest;
    return admitted;
}
