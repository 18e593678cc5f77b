#include "bisect/bisect.h"

#include "bisect/conclusions.h"
#include "bisect/fusion.h"
#include "bisect/messages.h"
#include "bisect/samples.h"
#include "bisect/settings.h"
#include "bisect/window.h"

#include <float.h>
#include <math.h>

enum {
    /* A gradient that is zero on paper is left with about this many float32 roundings of the largest one. */
    NOISE_ROUNDINGS = 100
};

static void announce(const struct bisect_options *options, const char *stage)
{
    if (options->progress)
        options->progress(stage);
}

/* Runs are compared as far as --steps let both go. */
static uint32_t step_limit(const struct finding *finding)
{
    uint32_t limit = finding->step_limit;
    for (int side = 0; side < SIDES; side++) {
        const struct trace *trace = finding->traces[side];
        for (size_t i = 0; i < trace->processes.count; i++) {
            const struct trace_file *process = &trace->processes.items[i];
            if (process->state.ending == ENDING_STEPS && process_steps(process) > 0 &&
                process_steps(process) < limit)
                limit = process_steps(process);
        }
    }
    return limit;
}

/* From the first step, in which the optimizer has no state of its own yet. */
static double noise_floor(const struct run *run)
{
    double largest = 0;
    FOR_EVENTS (event, run) {
        if (event->info->phase != PHASE_OPTIMIZER || event->step > 0)
            continue;
        FOR_OPERANDS (operand, event)
            FOR_SOURCES (source, event_use(event, operand))
                if (operand->sketch && source->event->on_gradients &&
                    source->event->info->phase != PHASE_OPTIMIZER && dtype_is_float(operand->form->dtype) &&
                    operand->form->count > 1 && isfinite(operand->sketch->squares))
                    largest = fmax(largest, operand->sketch->squares);
    }
    return NOISE_ROUNDINGS * FLT_EPSILON * sqrt(largest);
}

static void build_runs(struct finding *finding, struct graph *graph)
{
    uint32_t limit = step_limit(finding);
    bool chained = trace_trainers(finding->traces[SIDE_A]) != trace_trainers(finding->traces[SIDE_B]);
    for (int side = 0; side < SIDES; side++) {
        struct run *run = &graph->runs[side];
        run->first_step = finding->traces[side]->whole ? 0 : finding->extent.first_step;
        run_build(run, finding->traces[side], side, limit, chained, graph->arena);
        addresses_join(run);
        flow_connect(run, graph->arena);
        messages_connect(run, graph->arena);
        provenance_connect(run, graph->arena);
        streams_find_rivals(run, graph->arena);
        finding->ops[side] = run->count;
    }
    const struct run *a = &graph->runs[SIDE_A], *b = &graph->runs[SIDE_B];
    if (graph->window)
        graph->window->step_limit = limit;
    finding->stopped_early = limit != UINT32_MAX;
    finding->steps = a->steps < b->steps ? a->steps : b->steps;
    graph->noise_floor = graph->tolerance > 0 ? noise_floor(a) : 0;
}

static void count_ops(struct finding *finding, const struct graph *graph)
{
    for (int side = 0; side < SIDES; side++) {
        FOR_EVENTS (event, &graph->runs[side]) {
            finding->unmatched[side] += !event_aligned(event) && !event_passive(event);
            if (!event_aligned(event) && event->info->kind == OP_COMPUTE &&
                (!event->background || !finding->last_unmatched.op))
                finding->last_unmatched = event_ref(event);
            finding->has_framework_ops |= !event_is_host_call(event);
            finding->matched += side == SIDE_A && event_aligned(event);
            finding->agreeing += side == SIDE_A && event_agrees(event);
        }
    }
    finding->largest_distance = graph->largest_tolerated;
}

static void compare_runs(struct finding *finding, struct graph *graph, const struct bisect_options *options)
{
    announce(options, "following the data");
    build_runs(finding, graph);
    if (finding->extent.detail == DETAIL_STEP) {
        summaries_compare(finding, graph);
        return;
    }
    announce(options, "aligning ops");
    align_shards(graph);
    graph->has_sample = samples_present(graph);
    align_pairs(graph);
    if (!doubt_related(finding, graph))
        return;
    announce(options, "looking for origins");
    timings_set_aside(finding, graph);
    explore_differences(graph);
    count_ops(finding, graph);
    window_count(graph);
    fusion_count(finding, graph);
    conclude_origins(finding, graph);
    extents_qualify(finding);
    conclude_sharding(finding, graph, finding->origins.count ? finding->origins.items[0].at.step : 0);
    doubt_coverage(finding, graph);
    for (int side = 0; side < SIDES; side++)
        conclude_warnings(finding, &graph->runs[side]);
    if (options->overview)
        conclude_overview(finding, graph);
}

struct finding *bisect(const struct trace *a, const struct trace *b, const struct bisect_options *options)
{
    struct finding *finding = allocate(1, sizeof *finding);
    *finding = (struct finding){
        .traces = {a, b}, .ops = {a->op_count, b->op_count}, .tolerance = options->tolerance};
    for (int side = 0; options->window && side < SIDES; side++)
        finding->ops[side] = options->window->all_ops[side];
    settings_compare_runs(finding);
    doubt_traces(finding, options->steps);
    finding->step_limit = doubt_cutoffs(finding, options->steps);
    bool overlap = extents_meet(finding);

    struct arena scratch = {0};
    struct graph graph = {
        .arena = &scratch,
        .tolerance = options->tolerance,
        .window = options->window,
        .sketched = finding_has_sketches(finding),
        .incomplete = finding->reasons.count > 0 || options->cut_short,
        .libraries_differ = settings_have(&finding->differences, "probe."),
        .sources_differ = settings_share_source(a, b, false) || !settings_share_source(a, b, true),
    };
    if (overlap && doubt_comparable(finding))
        compare_runs(finding, &graph, options);
    fusion_free(&graph);
    graph_free(&graph);
    arena_free(&scratch);

    finding->verdict = finding->origins.count   ? VERDICT_DIVERGED
                       : finding->reasons.count ? VERDICT_INCONCLUSIVE
                                                : VERDICT_IDENTICAL;
    return finding;
}
