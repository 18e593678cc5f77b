/* Adds up what the windows found, apart from their origins. */
#include "bisect/messages.h"
#include "bisect/scan.h"

enum {
    MOST_REASONS = 20
};

/* One that outlives its window: it has the op without its operands, and the process without its ops. */
static struct op_ref lasting(const struct scan *scan, struct arena *arena, const struct trace *window,
                             struct op_ref at)
{
    if (!at.op)
        return at;
    const struct traced_op op = {at.op->info, .order = at.op->order, .step = at.op->step};
    at.op = arena_copy(arena, &op, sizeof op);
    at.process =
        scan->source->surveys[at.side].trace->processes.items + (at.process - window->processes.items);
    return at;
}

static bool same_matter(const struct warning *a, const struct warning *b)
{
    return a->kind == b->kind && a->at.side == b->at.side &&
           !strstr(a->text, "first NaN") == !strstr(b->text, "first NaN");
}

void scan_gather(struct scan *scan, const struct finding *finding)
{
    struct finding *all = &scan->gathered;
    for (size_t i = 0; i < finding->reasons.count; i++) {
        bool known = all->reasons.count >= MOST_REASONS;
        for (size_t j = 0; j < all->reasons.count && !known; j++)
            known = strcmp(all->reasons.items[j], finding->reasons.items[i]) == 0;
        if (!known)
            LIST_ADD(all->reasons, arena_format(&all->arena, "%s", finding->reasons.items[i]));
    }
    for (size_t i = 0; i < finding->warnings.count; i++) {
        const struct warning *warning = &finding->warnings.items[i];
        bool known = false;
        for (size_t j = 0; j < all->warnings.count && !known; j++)
            known = same_matter(&all->warnings.items[j], warning);
        if (!known)
            LIST_ADD(all->warnings, (struct warning){warning->kind,
                                                     lasting(scan, &all->arena,
                                                             finding->traces[warning->at.side], warning->at),
                                                     arena_format(&all->arena, "%s", warning->text)});
    }
    if (finding->last_unmatched.op)
        all->last_unmatched = lasting(scan, &all->arena, finding->traces[finding->last_unmatched.side],
                                      finding->last_unmatched);
    for (int side = 0; side < SIDES; side++)
        all->regions_compared[side] += finding->regions_compared[side];
    all->has_framework_ops |= finding->has_framework_ops;
    if (finding->largest_distance > all->largest_distance)
        all->largest_distance = finding->largest_distance;
}

void scan_gather_extra(struct scan *scan, enum side side, size_t process, uint64_t position)
{
    struct range_of_run range = range_at(position);
    struct error ignored;
    struct trace *trace = scan->source->read(&scan->source->surveys[side],
                                             &(struct selection){{&range, 1}, process + 1}, &ignored);
    const struct trace_file *file = trace ? &trace->processes.items[process] : NULL;
    if (file && file->ops.count > 0)
        scan->gathered.last_unmatched =
            lasting(scan, &scan->gathered.arena, trace,
                    (struct op_ref){file->ops.items, file, file->ops.items->info->site->layer, .side = side});
    trace_free(trace);
}

/* It keeps none. */
static bool count_hashed(void *count, const struct trace_file *process, const struct traced_op *op)
{
    (void)process;
    *(uint64_t *)count += op_is_counted(op) && op_has_digests(op);
    return false;
}

/* Without steps, only the ops of its own process are known to come before an op. */
static uint64_t count_earlier_rounds(const struct scan *scan, const struct window *window, enum side side,
                                     size_t process)
{
    uint64_t count = 0, from = 0;
    struct selection gaps = {.only_process = process + 1, count_hashed, &count};
    const struct ranges *held = &scan->wanted[side].positions;
    for (size_t i = 0; i < held->count && held->items[i].first <= window->unbroken[side];
         from = held->items[i++].end)
        ranges_add(&gaps.positions, (struct range_of_run){from, held->items[i].first});
    struct error ignored;
    trace_free(scan->source->read(&scan->source->surveys[side], &gaps, &ignored));
    free(gaps.positions.items);
    return count;
}

void scan_count(struct scan *scan, const struct window *window, struct finding *finding)
{
    uint64_t before = scan->counts.agreeing - scan->counts.helpers_agreeing;
    for (size_t i = 0; finding && i < finding->origins.count; i++) {
        struct origin *origin = &finding->origins.items[i];
        enum side side = origin->at.side;
        size_t process = (size_t)(origin->at.process - finding->traces[side]->processes.items);
        if (scan->sectioning->by_round)
            origin->agreeing_before += count_earlier_rounds(scan, window, side, process);
        else if (before > window->agreeing_in_lead)
            origin->agreeing_before += before - window->agreeing_in_lead;
        if (scan->abridgements[side])
            origin->agreeing_before += scan->abridgements[side][process].agreeing_before;
    }
    op_counts_add(&scan->counts, &window->counts);
    scan_count_left_out(scan, window);
}

static void total_counts(const struct scan *scan, struct finding *finding)
{
    bool paired = finding->matched > 0;
    finding->matched = paired ? scan->counts.matched : 0;
    finding->agreeing = paired ? scan->counts.agreeing : 0;
    for (int side = 0; side < SIDES; side++) {
        const struct survey *survey = &scan->source->surveys[side];
        struct coverage *coverage = &finding->coverage[side];
        finding->ops[side] = coverage->uncovered = 0;
        finding->unmatched[side] = scan->counts.unmatched[side];
        for (size_t i = 0; i < scan->end; i++)
            finding->ops[side] += survey->sections[i].ops;
        if (paired && sectioning_has_steps(scan->sectioning) && !scan->helpers_cut)
            finding->ops[side] = scan->counts.ops[side];
        for (size_t i = 0; i < scan->sectioning->count; i++)
            coverage->uncovered += survey->sections[i].uncovered;
        if (coverage->uncovered > 0 && coverage->gaps.count == 0)
            LIST_ADD(coverage->gaps, (struct gap){survey->gap_op, survey->gap_reason, 1});
    }
}

static struct op_ref moved(struct arena *arena, struct op_ref at)
{
    at.op = at.op ? arena_copy(arena, at.op, sizeof *at.op) : NULL;
    return at;
}

void scan_total(struct scan *scan)
{
    struct finding *finding = scan->best;
    const struct finding *all = &scan->gathered;
    total_counts(scan, finding);
    finding->overview.course = scan->course;
    finding->reasons.count = finding->warnings.count = 0;
    for (size_t i = 0; i < all->reasons.count; i++)
        LIST_ADD(finding->reasons, arena_format(&finding->arena, "%s", all->reasons.items[i]));
    for (size_t i = 0; i < all->warnings.count; i++) {
        const struct warning *warning = &all->warnings.items[i];
        const char *text = warning->kind == WARNING_SET_ASIDE && scan->counts.timings
                               ? timings_describe(&finding->arena, scan->counts.timings, warning->at.op)
                               : arena_format(&finding->arena, "%s", warning->text);
        LIST_ADD(finding->warnings,
                 (struct warning){warning->kind, moved(&finding->arena, warning->at), text});
    }
    finding->last_unmatched = moved(&finding->arena, all->last_unmatched);
    memcpy(finding->regions_compared, all->regions_compared, sizeof all->regions_compared);
    finding->has_framework_ops = all->has_framework_ops;
    finding->largest_distance = all->largest_distance;
    finding->verdict = finding->origins.count   ? VERDICT_DIVERGED
                       : finding->reasons.count ? VERDICT_INCONCLUSIVE
                                                : VERDICT_IDENTICAL;
}
