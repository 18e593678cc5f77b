/* Which traces can be compared in windows, and which sections each window takes. */
#include "bisect/by_name.h"
#include "bisect/scan.h"
#include "trace/coverage.h"

enum {
    MOST_SECTIONS = 1 << 15,
    LEAST_ORDERS = 256,  /* in a section of a run without steps */
    LEAST_OP_BYTES = 24, /* in a block */
    LEAST_MARGIN = 2,    /* sections on either side of a core */
    /* The parts of a window's memory. */
    LEAD_SHARE = 16,
    FOLLOWING_SHARE = 4,
    CORE_SHARE = 2
};

const char *windows_obstacle(const struct trace *const traces[SIDES])
{
    if (traces_pair_by_name(traces))
        return "they are compared region by region";
    for (int side = 0; side < SIDES; side++) {
        if (traces[side]->attempts.count > 0)
            return "one has several attempts";
        if (trace_note(traces[side], "probe.mpi"))
            return "MPI's messages are matched over the whole run";
    }
    if (trace_trainers(traces[SIDE_A]) != trace_trainers(traces[SIDE_B]))
        return "their steps are spread over different numbers of processes";
    return NULL;
}

struct sectioning windows_sectioning(const struct trace *const traces[SIDES],
                                     const struct bisect_options *options)
{
    uint64_t steps = 0, ops = 0;
    bool one_rank = true;
    for (int side = 0; side < SIDES; side++) {
        const struct trace *trace = traces[side];
        ops = trace->record_bytes / LEAST_OP_BYTES > ops ? trace->record_bytes / LEAST_OP_BYTES : ops;
        for (size_t i = 0; i < trace->processes.count; i++) {
            const struct trace_file *process = &trace->processes.items[i];
            steps = process_steps(process) > steps ? process_steps(process) : steps;
            one_rank &= process->rank == trace->processes.items[0].rank;
        }
    }
    /* Collectives are joined by their number in a step, which a cut elsewhere would upset. */
    bool by_order = steps == 0 && one_rank && !options->steps;
    uint64_t last = by_order ? ops : steps, length = last / MOST_SECTIONS + (by_order ? LEAST_ORDERS : 1);
    return (struct sectioning){by_order, length, (size_t)(last / length + 1)};
}

static const struct section *section(const struct scan *scan, enum side side, size_t index)
{
    return &scan->source->surveys[side].sections[index];
}

static uint64_t bytes_of(const struct scan *scan, size_t index)
{
    return section(scan, SIDE_A, index)->bytes + section(scan, SIDE_B, index)->bytes;
}

/* The side that has nothing but idle ops besides the other's, or SIDES. */
static enum side side_with_idle_ops(const struct scan *scan, size_t index)
{
    for (enum side side = 0; side < SIDES; side++) {
        const struct section *own = section(scan, side, index), *other = section(scan, !side, index);
        if (own->extra_ops > 0 && own->idle_extra_ops == own->extra_ops && other->extra_ops == 0 &&
            other->ops > 0 && own->ops - own->extra_ops == other->ops &&
            own->shared_fingerprint == other->shared_fingerprint)
            return side;
    }
    return SIDES;
}

static bool differs(const struct scan *scan, size_t index)
{
    const struct section *a = section(scan, SIDE_A, index), *b = section(scan, SIDE_B, index);
    return (a->fingerprint != b->fingerprint || a->ops != b->ops) && side_with_idle_ops(scan, index) == SIDES;
}

static struct op_counts count_settled(const struct scan *scan, size_t index)
{
    struct op_counts counts = {{section(scan, SIDE_A, index)->ops, section(scan, SIDE_B, index)->ops}};
    enum side longer = side_with_idle_ops(scan, index);
    const struct section *shorter = section(scan, longer == SIDE_A ? SIDE_B : SIDE_A, index);
    if (differs(scan, index))
        return counts;
    if (longer != SIDES)
        counts.unmatched[longer] =
            section(scan, longer, index)->extra_ops - section(scan, longer, index)->passive_extra_ops;
    counts.matched = shorter->ops;
    counts.agreeing = shorter->hashed;
    counts.helpers_agreeing = shorter->helper_hashed;
    return counts;
}

/* That of the first step which both traces were to hold. */
static size_t first_common_section(const struct scan *scan)
{
    uint32_t step = 0;
    for (int side = 0; side < SIDES; side++) {
        struct extent extent;
        trace_extent(scan->source->surveys[side].trace, &extent);
        step = extent.first_step > step ? extent.first_step : step;
    }
    size_t index = scan->sectioning->by_order ? 0 : section_at(scan->sectioning, step);
    return index < scan->end ? index : scan->end - 1;
}

bool scan_is_long_from(const struct scan *scan, size_t first)
{
    uint64_t bytes = 0;
    for (size_t i = first; i < scan->end; i++)
        bytes += bytes_of(scan, i);
    return bytes > scan->source->window_bytes;
}

static bool is_notable(const struct scan *scan, size_t index)
{
    return section(scan, SIDE_A, index)->notable || section(scan, SIDE_B, index)->notable;
}

uint32_t scan_step(const struct scan *scan, size_t index)
{
    return index < scan->sectioning->count ? (uint32_t)(index * scan->sectioning->length) : UINT32_MAX;
}

void scan_begin(struct scan *scan)
{
    size_t count = scan->sectioning->count;
    scan->suspect = allocate(count, sizeof *scan->suspect);
    scan->wanted = allocate(count, sizeof *scan->wanted);
    scan->counts = allocate(count, sizeof *scan->counts);
    scan->end = count;
    while (scan->end > 1 && bytes_of(scan, scan->end - 1) == 0)
        scan->end--;
    int64_t covered[SIDES] = {0};
    size_t start = first_common_section(scan), last_idle = start;
    for (size_t i = start; i < scan->end; i++) {
        const struct section *a = section(scan, SIDE_A, i), *b = section(scan, SIDE_B, i);
        scan->counts[i] = count_settled(scan, i);
        last_idle = side_with_idle_ops(scan, i) == SIDES ? last_idle : i;
        /* An output without a digest shows its difference only where it is read. */
        scan->suspect[i] = differs(scan, i) || (i + 1 < scan->end && differs(scan, i + 1)) || a->uncovered ||
                           b->uncovered || (is_notable(scan, i) && !scan->sectioning->by_order);
        for (int side = 0; side < SIDES; side++)
            covered[side] +=
                (int64_t)section(scan, side, i)->ops - 2 * (int64_t)section(scan, side, i)->uncovered;
    }
    for (int side = 0; side < SIDES; side++)
        scan->mostly_uncovered[side] = covered[side] < 0;
    /* The report names the last extra op. */
    scan->suspect[last_idle] |= !scan->sectioning->by_order;
    scan->suspect[start] |= !scan->sectioning->by_order;
    scan->suspect[scan->end - 1] = true;
}

void scan_limit(struct scan *scan, uint32_t step_limit)
{
    size_t last = section_at(scan->sectioning, step_limit - 1);
    if (!scan->sectioning->by_order && last < scan->end) {
        scan->end = last + 1;
        scan->suspect[last] = true;
    }
}

/* What every window has: how each run begins, where weights and data are made; and the latest loaders'
 * workers that differ, all of whose ops have the step at which they were started. Returns the memory that it
 * takes. */
static uint64_t want_background(struct scan *scan, size_t first)
{
    memset(scan->wanted, 0, scan->sectioning->count * sizeof *scan->wanted);
    size_t sections[SIDES + 1] = {0};
    for (int side = 0; side < SIDES; side++) {
        sections[side] = first_common_section(scan);
        while (sections[side] + 1 < scan->sectioning->count && section(scan, side, sections[side])->ops == 0)
            sections[side]++;
    }
    for (size_t i = 0; i < first; i++)
        if (section(scan, SIDE_A, i)->helper_fingerprint != section(scan, SIDE_B, i)->helper_fingerprint)
            sections[SIDES] = i;
    uint64_t bytes = 0;
    for (int i = 0; i <= SIDES; i++) {
        bytes += scan->wanted[sections[i]] ? 0 : bytes_of(scan, sections[i]);
        scan->wanted[sections[i]] = true;
    }
    return bytes;
}

static unsigned parts_in(const struct scan *scan, enum side side)
{
    unsigned parts = 0;
    for (size_t i = first_common_section(scan); i < scan->end; i++)
        parts |= section(scan, side, i)->parts;
    return parts;
}

static void want_core(struct scan *scan, size_t first, size_t end, struct window *window)
{
    uint64_t budget = scan->source->window_bytes;
    size_t low = first, high = end;
    for (uint64_t bytes = 0; low > 0 && (first - low < LEAST_MARGIN || bytes < budget / LEAD_SHARE);)
        bytes += bytes_of(scan, --low);
    for (uint64_t bytes = 0;
         high < scan->end && (high - end < LEAST_MARGIN || bytes < budget / FOLLOWING_SHARE);)
        bytes += bytes_of(scan, high++);
    for (size_t i = low; i < high; i++)
        scan->wanted[i] = true;
    while (low > 0 && scan->wanted[low - 1])
        low--;
    bool by_order = scan->sectioning->by_order;
    const struct survey *surveys = scan->source->surveys;
    *window = (struct window){scan->sectioning,
                              by_order ? 0 : scan_step(scan, first),
                              by_order || end >= scan->end ? UINT32_MAX : scan_step(scan, end),
                              low,
                              {scan->mostly_uncovered[SIDE_A], scan->mostly_uncovered[SIDE_B]},
                              {surveys[SIDE_A].trace->op_count, surveys[SIDE_B].trace->op_count},
                              parts_in(scan, SIDE_A) & parts_in(scan, SIDE_B)};
}

size_t scan_plan(struct scan *scan, size_t first, struct window *window)
{
    uint64_t background = want_background(scan, first), budget = scan->source->window_bytes / CORE_SHARE;
    /* So that time stays linear if what every window has is large. */
    budget = background > budget ? background : budget;
    size_t end = first + 1;
    uint64_t bytes = bytes_of(scan, first);
    for (size_t i = end; i < scan->end && (bytes += bytes_of(scan, i)) <= budget; i++)
        end = scan->suspect[i] ? i + 1 : end;
    /* Without steps, nothing tells where in the other run a later op belongs. */
    if (scan->sectioning->by_order) {
        end = scan->end;
        for (size_t i = 0; i < first; i++)
            scan->wanted[i] |= is_notable(scan, i);
    }
    want_core(scan, first, end, window);
    window->counts = scan->counts;
    return end;
}

void scan_plan_ending(struct scan *scan, uint32_t end_step, struct window *window)
{
    size_t last = section_at(scan->sectioning, end_step ? end_step - 1 : 0);
    want_background(scan, 0);
    want_core(scan, last, last + 1, window);
    window->first_step = 0;
    window->end_step = UINT32_MAX;
}
