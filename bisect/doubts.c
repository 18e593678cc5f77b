/* The reasons for "inconclusive": whatever keeps agreeing ops from showing that two runs are identical. */
#include "bisect/conclusions.h"
#include "bisect/settings.h"
#include "bisect/window.h"
#include "trace/describe.h"
#include "util/hash.h"
#include "util/text.h"
#include "util/words.h"

enum {
    /* Programs are unrelated if fewer than one in this many ops of the shorter has a counterpart. */
    RELATED_SHARE = 4
};

void doubt_traces(struct finding *finding, uint32_t steps)
{
    struct map problems[SIDES] = {0};
    for (int side = 0; side < SIDES; side++) {
        coverage_measure_steps(finding->traces[side], steps, &finding->arena, &finding->coverage[side]);
        for (size_t i = 0; i < finding->coverage[side].problems.count; i++)
            map_increment(&problems[side], hash_text(0, finding->coverage[side].problems.items[i]));
    }
    for (int side = 0; side < SIDES; side++) {
        for (size_t i = 0; i < finding->coverage[side].problems.count; i++) {
            const char *problem = finding->coverage[side].problems.items[i];
            if (!map_get(&problems[!side], hash_text(0, problem)))
                finding_doubt(finding, "in run %s, %s", side_name(side), problem);
            else if (side == SIDE_A)
                finding_doubt(finding, "in both runs, %s", problem);
        }
    }
    for (int side = 0; side < SIDES; side++)
        map_free(&problems[side]);
}

/* The first framework of `trace` that `other` has too, or with `other` NULL the first of all. */
static const char *find_framework(const struct trace *trace, const struct trace *other)
{
    for (size_t i = 0; i < trace->processes.count; i++) {
        const struct trace_file *process = &trace->processes.items[i];
        for (size_t j = 0; j < process->notes.count; j++) {
            const struct trace_note *note = &process->notes.items[j];
            if (starts_with(note->key, "probe.") && (!other || trace_note(other, note->key)))
                return note->value;
        }
    }
    return NULL;
}

bool doubt_comparable(struct finding *finding)
{
    const struct trace *a = finding->traces[SIDE_A], *b = finding->traces[SIDE_B];
    if (a->op_count == 0 || b->op_count == 0)
        return false;
    if (find_framework(a, NULL) && find_framework(b, NULL) && !find_framework(a, b)) {
        finding_doubt(finding,
                      "the runs use different frameworks, whose ops cannot be compared: %s in A and %s in B",
                      find_framework(a, NULL), find_framework(b, NULL));
        return false;
    }
    if (finding->tolerance > 0 && !finding_has_sketches(finding)) {
        finding_doubt(
            finding,
            "--tolerance needs sketches, and %s recorded without them: run `ndbisect trace --sketch`, "
            "or set NDBISECT_SKETCH=1",
            a->has_sketches   ? "run B was"
            : b->has_sketches ? "run A was"
                              : "both runs were");
        return false;
    }
    return true;
}

/* Every program counts its steps with the same few ops on single numbers. */
static bool is_substantial(const struct event *event)
{
    FOR_OPERANDS (operand, event)
        if (operand_written(operand) && operand->form->role == ROLE_TENSOR && operand->form->count > 1)
            return !event_passive(event);
    return false;
}

bool doubt_related(struct finding *finding, const struct graph *graph)
{
    if (settings_share_source(finding->traces[SIDE_A], finding->traces[SIDE_B], true))
        return true;
    for (int side = 0; side < SIDES; side++) {
        size_t all = 0, aligned = 0;
        FOR_EVENTS (event, &graph->runs[side]) {
            bool counts = is_substantial(event) && event->step <= finding->steps;
            all += counts;
            aligned += counts && event_aligned(event);
        }
        if (aligned * RELATED_SHARE >= all)
            return true;
    }
    finding_doubt(finding,
                  "these are traces of unrelated programs: they share no source file, and few ops of one "
                  "have a counterpart in the other");
    return false;
}

static bool shows_its_inputs(const struct event *event)
{
    FOR_OPERANDS (operand, event)
        if (operand_written(operand) && operand->form->role != ROLE_GENERATOR &&
            (operand_hashed(operand) || event_use(event, operand)->fate & FATE_VOUCHED))
            return true;
    return false;
}

/* An output that was not hashed is vouched for if it flows into one that was. Returns the first op with one
 * that is not, and which is not simply thrown away. */
static const struct event *find_unvouched(const struct run *run, const struct window *window)
{
    const struct event *first = NULL;
    for (const struct event *event = run->events + run->count; event-- > run->events;) {
        bool shows = shows_its_inputs(event);
        FOR_OPERANDS (operand, event) {
            const struct use *use = event_use(event, operand);
            FOR_SOURCES (source, use)
                if (event_aligned(event) && source->written->storage && (shows || operand_hashed(operand)))
                    source_use(source)->fate |= FATE_VOUCHED;
            bool matters =
                operand_written(operand) ? !event_passive(event) : event->info->kind == OP_EXPORT && !shows;
            if (matters && window_holds(window, event->step) && operand->form->flags & OPERAND_UNCOVERED &&
                !(use->fate & FATE_VOUCHED) &&
                (use->fate & (FATE_READ | FATE_OVERWRITTEN)) != FATE_OVERWRITTEN)
                first = event;
        }
    }
    return first;
}

static void doubt_uncovered(struct finding *finding, const struct graph *graph)
{
    for (int side = 0; side < SIDES; side++) {
        if (finding->coverage[side].uncovered == 0)
            continue;
        const struct event *event = find_unvouched(&graph->runs[side], graph->window);
        const struct gap *gap = finding->coverage[side].gaps.items;
        if (event)
            finding_doubt(finding, "%s, in step %u, has %s, and nothing that was hashed later depends on it",
                          describe_op(&finding->arena, event->op), event->step,
                          event->info->gap ? event->info->gap : "an operand that was not hashed");
        else if (graph->window ? graph->window->mostly_uncovered[side]
                               : 2 * finding->coverage[side].uncovered > finding->traces[side]->op_count)
            finding_doubt(finding, "most ops were not hashed, such as %s, which has %s", gap->op,
                          gap->reason ? gap->reason : "an unknown operand");
        else
            continue;
        return;
    }
}

void doubt_coverage(struct finding *finding, struct graph *graph)
{
    doubt_uncovered(finding, graph);
    for (size_t i = 0; i < graph->order.count; i++) {
        if (graph->order.items[i]->unjudged) {
            finding_doubt(finding, "the runs divide the result of %s in ways that cannot be compared%s",
                          describe_op(&finding->arena, node_any_event(graph->order.items[i])->op),
                          graph->tolerance > 0 ? "" : " bit for bit; try --sketch and --tolerance");
            break;
        }
    }
    if (finding->matched == 0)
        finding_doubt(finding, "no op of one run has a counterpart in the other");
}
