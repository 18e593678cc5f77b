/* Timings differ in every run. A call that carries nothing else that differs is set aside, so that it is no
 * origin and explains no later difference. What is only like a timing cannot make the runs identical. */
#include "bisect/messages.h"
#include "bisect/settings.h"
#include "bisect/window.h"
#include "trace/describe.h"
#include "util/words.h"

#include <math.h>

enum {
    MOST_DERIVED_NUMBERS = 8
};

/* Two timings are never this near. */
static const double ROUNDING = 1e-7;
/* In seconds. */
static const double SMALL_ERROR = 1.5e-8;

static bool has_clock(const struct event *event, const char *grain)
{
    return event->info->mode && strstr(event->info->mode, grain);
}

bool message_is_timed(const struct event *event)
{
    FOR_GIVERS (giver, event)
        if (has_clock(giver, "clock=fine"))
            return true;
    return has_clock(event, "clock=fine");
}

static bool same_mode_value(struct graph *graph, const struct event *event, const char *key)
{
    const char *a = mode_value(graph->arena, event->info, key),
               *b = mode_value(graph->arena, event->partner->info, key);
    return a && b && strcmp(a, b) == 0;
}

static bool is_zero(const struct operand *operand)
{
    return operand_hashed(operand) && !operand->digest.low && !operand->digest.high;
}

static enum excuse excuse_by_clock(struct graph *graph, const struct event *a, bool same_commands)
{
    const struct event *b = a->partner;
    bool ticks_alone = (same_mode_value(graph, a, "rest") && !same_mode_value(graph, a, "ticks")) ||
                       is_zero(a->message->input) || is_zero(b->message->input);
    double left, right;
    /* A round number and a small error make whole nanoseconds too. */
    if (has_clock(a, "clock=fine") != has_clock(b, "clock=fine") && operand_value(a->message->input, &left) &&
        operand_value(b->message->input, &right) && fabs(left - right) < SMALL_ERROR)
        return EXCUSE_NONE;
    if (ticks_alone && (has_clock(a, "clock=fine") || has_clock(b, "clock=fine")))
        return EXCUSE_TIMING;
    return ticks_alone && same_commands && has_clock(a, "clock=") && has_clock(b, "clock=")
               ? EXCUSE_MAYBE_TIMING
               : EXCUSE_NONE;
}

/* Whether all but the data agrees; if so, says how its input and output compare. */
static bool compare_data(struct graph *graph, struct event *event, struct aspect *input,
                         struct aspect *output)
{
    compare_node(graph, graph_node_of(graph, event));
    *input = *output = (struct aspect){.relation = RELATION_EQUAL};
    for (size_t i = 0; i < graph->aspects.count; i++) {
        const struct aspect *aspect = &graph->aspects.items[i];
        const struct operand *a = aspect->operands[SIDE_A], *b = aspect->operands[SIDE_B];
        if (aspect->relation == RELATION_EQUAL)
            continue;
        if (!a || !b || aspect->relation == RELATION_UNKNOWN ||
            (a != event->message->input && a != event->message->output))
            return false;
        *(a == event->message->input ? input : output) = *aspect;
    }
    return true;
}

static bool may_be_set_aside(const struct event *event)
{
    return event->message && event->partner && event->partner->message && !event->agrees;
}

static bool uses_framework(const struct event *begin, const struct event *end)
{
    for (const struct event *event = begin; event < end; event++)
        if (!op_is_native(event->op))
            return true;
    return false;
}

static void excuse_inputs(struct graph *graph, struct event *begin, const struct event *end,
                          bool same_commands)
{
    struct map agreed = {0};
    bool after_timing = false, framework = uses_framework(begin, end);
    for (struct event *event = begin; event < end; event++) {
        struct aspect input, output;
        if (!event->message)
            continue;
        event->message->excuse = event->agrees ? EXCUSE_UNNEEDED : EXCUSE_NONE;
        if (event->agrees)
            map_increment(&agreed, event_identity(event));
        if (!may_be_set_aside(event) || !compare_data(graph, event, &input, &output))
            continue;
        if (input.relation == RELATION_EQUAL) {
            event->message->excuse = EXCUSE_UNNEEDED;
            continue;
        }
        const struct form *form = input.operands[SIDE_A]->form;
        enum excuse excuse = excuse_by_clock(graph, event, same_commands);
        if (excuse == EXCUSE_NONE && framework && form->dtype == DTYPE_UINT8)
            excuse = EXCUSE_SETUP;
        else if (excuse == EXCUSE_NONE && after_timing && dtype_is_float(form->dtype) &&
                 form->count <= MOST_DERIVED_NUMBERS && !(input.distance > 0 && input.distance < ROUNDING) &&
                 !map_get(&agreed, event_identity(event)))
            excuse = EXCUSE_AFTER_TIMING;
        after_timing = excuse != EXCUSE_NONE && excuse != EXCUSE_SETUP;
        event->message->excuse = excuse;
    }
    map_free(&agreed);
}

/* The worst among its own input's and those of the inputs that its output is made from. */
static enum excuse excuse_of(struct graph *graph, struct event *event)
{
    struct aspect input, output;
    if (!may_be_set_aside(event) || !compare_data(graph, event, &input, &output))
        return EXCUSE_NONE;
    enum excuse worst = event->message->excuse;
    FOR_GIVERS (giver, event)
        if (output.relation != RELATION_EQUAL && giver->message->excuse > worst)
            worst = giver->message->excuse;
    return worst == EXCUSE_UNNEEDED ? EXCUSE_NONE : worst;
}

struct tally {
    size_t count;
    const struct event *first;
};

static const char *describe_calls(struct arena *arena, size_t count, const struct traced_op *first,
                                  enum excuse excuse)
{
    static const char *const carried[EXCUSE_NONE] = {
        [EXCUSE_TIMING] =
            "timings that differ, and were not compared: the numbers are whole ticks of a clock",
        [EXCUSE_SETUP] = "bytes that differ, which count only by what they change in the framework's ops",
        [EXCUSE_MAYBE_TIMING] = "differing numbers that look like timings, but are too coarse to be sure of",
        [EXCUSE_AFTER_TIMING] = "a few differing numbers that may be computed from the timings before them",
    };
    return arena_format(arena, "%s, %s %s, carried %s", words_count(arena, count, "MPI call"),
                        count > 1 ? "such as" : "namely", describe_op(arena, first), carried[excuse]);
}

const char *timings_describe(struct arena *arena, size_t count, const struct traced_op *first)
{
    return describe_calls(arena, count, first, EXCUSE_TIMING);
}

static void report(struct finding *finding, const struct tally tallies[EXCUSE_NONE + 1])
{
    for (enum excuse excuse = EXCUSE_TIMING; excuse < EXCUSE_NONE; excuse++) {
        if (tallies[excuse].count == 0)
            continue;
        const char *text =
            describe_calls(&finding->arena, tallies[excuse].count, tallies[excuse].first->op, excuse);
        if (excuse >= EXCUSE_MAYBE_TIMING && tallies[EXCUSE_NONE].count == 0)
            finding_doubt(finding, "%s; if they are no results, the runs agree in all the rest", text);
        else
            LIST_ADD(finding->warnings,
                     (struct warning){WARNING_SET_ASIDE, event_ref(tallies[excuse].first), text});
    }
}

void timings_set_aside(struct finding *finding, struct graph *graph)
{
    const struct run *run = &graph->runs[SIDE_A];
    if (graph->merged || !trace_note(run->trace, "probe.mpi"))
        return;
    for (size_t i = 0; i < run->trace->processes.count; i++)
        excuse_inputs(graph, run->events + run->process_starts[i], run->events + run->process_starts[i + 1],
                      commands_equal(finding));
    struct tally tallies[EXCUSE_NONE + 1] = {0};
    FOR_EVENTS (event, run)
        tallies[EXCUSE_NONE].count += event->partner && !event->agrees && !event_passive(event) &&
                                      !op_uncovered(event->op) && excuse_of(graph, event) == EXCUSE_NONE;
    FOR_EVENTS (event, run) {
        enum excuse excuse = excuse_of(graph, event);
        if (graph->window && excuse == EXCUSE_TIMING)
            graph->window->counts.timings += window_has_in_core(graph->window, event);
        else if (graph->window && excuse != EXCUSE_NONE)
            graph->window->needs_all_messages = true;
        /* Where something else differs too, such numbers may be how that began. */
        if (excuse == EXCUSE_NONE || (excuse == EXCUSE_AFTER_TIMING && tallies[EXCUSE_NONE].count > 0))
            continue;
        event->agrees = event->partner->agrees = true;
        if (tallies[excuse].count++ == 0)
            tallies[excuse].first = event;
    }
    report(finding, tallies);
}
