/* What the surveys alone say of the sections: which need no window, and how much memory a part of one takes.
 */
#include "bisect/by_name.h"
#include "bisect/scan.h"
#include "trace/coverage.h"

#include <math.h>

enum {
    MOST_SECTIONS = 1 << 14,
    FEWEST_SECTIONS = 16,
    MEMORY_PER_SECTION = 8192, /* of the limit; a section takes a few hundred bytes */
    LEAST_OP_BYTES = 24        /* in a block */
};

bool traces_use_mpi(const struct trace *a, const struct trace *b)
{
    return trace_note(a, "probe.mpi") || trace_note(b, "probe.mpi");
}

static int last_rank(const struct trace *trace)
{
    return trace->processes.count ? trace->processes.items[trace->processes.count - 1].rank : 0;
}

const char *windows_obstacle(const struct trace *const traces[SIDES])
{
    if (traces_pair_by_name(traces))
        return "they are compared region by region";
    for (int side = 0; side < SIDES; side++) {
        if (traces[side]->attempts.count > 0)
            return "one has several attempts";
    }
    if (traces_use_mpi(traces[SIDE_A], traces[SIDE_B]) &&
        last_rank(traces[SIDE_A]) != last_rank(traces[SIDE_B]))
        return "they are of MPI jobs on different numbers of ranks";
    if (trace_trainers(traces[SIDE_A]) != trace_trainers(traces[SIDE_B]))
        return "their steps are spread over different numbers of processes";
    return NULL;
}

/* The first step that both traces were to hold. */
static uint32_t first_common_step(const struct trace *a, const struct trace *b)
{
    struct extent left, right;
    trace_extent(a, &left);
    trace_extent(b, &right);
    return left.first_step > right.first_step ? left.first_step : right.first_step;
}

struct sectioning windows_sectioning(const struct trace *const traces[SIDES],
                                     const struct bisect_options *options, double memory)
{
    uint64_t steps = 0, ops = 0;
    bool one_rank = true;
    for (int side = 0; side < SIDES; side++) {
        const struct trace *trace = traces[side];
        ops = most(ops, trace->record_bytes / LEAST_OP_BYTES);
        for (size_t i = 0; i < trace->processes.count; i++) {
            const struct trace_file *process = &trace->processes.items[i];
            steps = most(steps, process_steps(process));
            one_rank &= process->rank == trace->processes.items[0].rank;
        }
    }
    /* Collectives are joined by their number in a step, which a cut elsewhere would upset. */
    bool stepless = steps == 0 && !options->steps;
    bool by_round = stepless && traces_use_mpi(traces[SIDE_A], traces[SIDE_B]),
         by_order = stepless && one_rank && !by_round;
    uint64_t sections = (uint64_t)fmin(fmax(memory / MEMORY_PER_SECTION, FEWEST_SECTIONS), MOST_SECTIONS);
    uint64_t last = by_order ? ops : by_round ? ops / ((uint64_t)last_rank(traces[SIDE_A]) + 1) : steps;
    uint64_t length = last / sections + (by_order ? LEAST_ORDERS : 1);
    uint64_t first = by_order || by_round ? 0 : first_common_step(traces[SIDE_A], traces[SIDE_B]);
    uint64_t shift = (length - first % length) % length;
    return (struct sectioning){by_order, by_round, length, (size_t)((last + shift) / length + 1), shift};
}

static const struct section *section(const struct scan *scan, enum side side, size_t index)
{
    return &scan->source->surveys[side].sections[index];
}

static uint64_t bytes_of(const struct scan *scan, size_t index)
{
    return section(scan, SIDE_A, index)->bytes + section(scan, SIDE_B, index)->bytes -
           scan->spared_bytes[index];
}

static struct range_of_run occupied(const struct scan *scan, size_t index)
{
    struct range_of_run range = section(scan, SIDE_A, index)->positions;
    range_widen(&range, section(scan, SIDE_B, index)->positions);
    return range;
}

uint64_t scan_bytes_at(const struct scan *scan, uint64_t position)
{
    size_t index = section_at(scan->sectioning, position);
    struct range_of_run range = occupied(scan, index);
    return range.end ? bytes_of(scan, index) / (range.end - range.first) + 1 : 1;
}

uint64_t scan_stride_at(const struct scan *scan, uint64_t position)
{
    size_t index = section_at(scan->sectioning, position);
    struct range_of_run range = occupied(scan, index);
    uint64_t ops = section(scan, SIDE_A, index)->ops + section(scan, SIDE_B, index)->ops;
    if (position < range.first || position >= range.end)
        return (position < range.first ? range.first + 1 : section_start(scan->sectioning, index + 1)) -
               position;
    return (range.end - range.first) / (ops + 1) + 1;
}

uint64_t scan_forward(const struct scan *scan, uint64_t from, uint64_t bytes, bool at_least)
{
    for (size_t i = section_at(scan->sectioning, from); bytes > 0 && i < scan->end;
         from = section_start(scan->sectioning, ++i)) {
        struct range_of_run range = occupied(scan, i);
        uint64_t first = most(from, range.first), each = scan_bytes_at(scan, from);
        if (first < range.end && bytes / each < range.end - first)
            return first + bytes / each + at_least;
        bytes -= first < range.end ? each * (range.end - first) : 0;
    }
    return from;
}

uint64_t scan_back(const struct scan *scan, uint64_t from, uint64_t bytes)
{
    while (bytes > 0 && from > 0) {
        size_t i = section_at(scan->sectioning, from - 1);
        struct range_of_run range = occupied(scan, i);
        uint64_t end = least(from, range.end), each = scan_bytes_at(scan, from - 1);
        if (end > range.first && bytes / each < end - range.first)
            return end - bytes / each - 1;
        bytes -= end > range.first ? each * (end - range.first) : 0;
        from = section_start(scan->sectioning, i);
    }
    return from;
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

void scan_pass(struct scan *scan, size_t index)
{
    const struct op_counts counts = count_settled(scan, index);
    struct range_of_run range = occupied(scan, index);
    op_counts_add(&scan->counts, &counts);
    course_note(&scan->course, range.first, range.end,
                differs(scan, index) || section(scan, SIDE_A, index)->uncovered ? COURSE_UNCOMPARED
                : counts.unmatched[SIDE_A] || counts.unmatched[SIDE_B]          ? COURSE_LONE
                                                                                : COURSE_AGREES);
}

bool scan_is_notable(const struct scan *scan, size_t index)
{
    return section(scan, SIDE_A, index)->notable || section(scan, SIDE_B, index)->notable;
}

void scan_begin(struct scan *scan)
{
    const struct survey *surveys = scan->source->surveys;
    bool by_order = scan->sectioning->by_order;
    scan->suspect = allocate(scan->sectioning->count, sizeof *scan->suspect);
    scan->spared_bytes = allocate(scan->sectioning->count, sizeof *scan->spared_bytes);
    scan->rounds_part = UINT64_MAX;
    scan_find_helpers(scan);
    scan->end = scan->sectioning->count;
    while (scan->end > 1 && bytes_of(scan, scan->end - 1) == 0)
        scan->end--;
    scan->stop = occupied(scan, scan->end - 1).end;
    if (scan->options->overview && scan->stop > 1)
        scan->course = (struct course){scan->stop, (scan->stop - 1) / COURSE_COLUMNS + 1};
    scan->start =
        !sectioning_has_steps(scan->sectioning)
            ? 0
            : section_at(scan->sectioning, first_common_step(surveys[SIDE_A].trace, surveys[SIDE_B].trace));
    scan->start = least(scan->start, scan->end - 1);
    int64_t covered[SIDES] = {0};
    unsigned parts[SIDES] = {0};
    size_t last_idle = scan->start;
    for (size_t i = scan->start; i < scan->end; i++) {
        const struct section *a = section(scan, SIDE_A, i), *b = section(scan, SIDE_B, i);
        last_idle = side_with_idle_ops(scan, i) == SIDES ? last_idle : i;
        if (a->rounds_fingerprint != b->rounds_fingerprint && scan->rounds_part == UINT64_MAX)
            scan->rounds_part = section_start(scan->sectioning, i);
        /* An output without a digest shows its difference only where it is read. */
        scan->suspect[i] = differs(scan, i) || (i + 1 < scan->end && differs(scan, i + 1)) || a->uncovered ||
                           b->uncovered || (scan_is_notable(scan, i) && !by_order);
        for (int side = 0; side < SIDES; side++) {
            covered[side] +=
                (int64_t)section(scan, side, i)->ops - 2 * (int64_t)section(scan, side, i)->uncovered;
            parts[side] |= section(scan, side, i)->parts;
        }
    }
    for (int side = 0; side < SIDES; side++)
        scan->mostly_uncovered[side] = covered[side] < 0;
    scan->parts = parts[SIDE_A] & parts[SIDE_B];
    /* The report names the last extra op. */
    scan->suspect[last_idle] |= !by_order;
    scan->suspect[scan->start] |= !by_order;
    scan->suspect[scan->end - 1] = true;
}

void scan_limit(struct scan *scan, uint32_t step_limit)
{
    size_t last = section_at(scan->sectioning, step_limit - 1);
    if (sectioning_has_steps(scan->sectioning) && last < scan->end) {
        scan->end = last + 1;
        scan->suspect[last] = true;
        scan->limited = step_limit < occupied(scan, last).end;
        scan->course.extent =
            step_limit && step_limit < scan->course.extent ? step_limit : scan->course.extent;
        scan->stop = least(step_limit, scan->stop);
    }
}
