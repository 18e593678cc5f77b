/* Loaders' workers that live as long as the run. All their ops have one step, so windows take only those
 * around the first that differs from the other run's, and none if there is no such op. */
#include "bisect/scan.h"

enum {
    LONG_SHARE = 8, /* of a window, which all the helpers of one step may take whole */
    HELD_SHARE = 4, /* for what is taken of those that differ */
    LEAD_SHARE = 4, /* of that */
    LEAST_HELD = 4 * LEAST_ORDERS,
    BATCH = 1 << 15
};

struct helpers *scan_helpers_at(const struct scan *scan, uint64_t step)
{
    return map_get(&scan->helpers, step + 1);
}

void scan_find_helpers(struct scan *scan)
{
    for (int side = 0; side < SIDES; side++) {
        const struct survey *survey = &scan->source->surveys[side];
        for (size_t i = 0; i < survey->trace->processes.count; i++) {
            const struct process_summary *process = &survey->processes[i];
            if (!process->helper || !process->positions.end)
                continue;
            void **slot = map_slot(&scan->helpers, process->positions.first + 1);
            struct helpers *helpers = *slot =
                *slot ? *slot : arena_allocate(&scan->gathered.arena, 1, sizeof *helpers);
            helpers->step = process->positions.first;
            helpers->bytes += process->bytes;
            helpers->difference += side == SIDE_A ? process->fingerprint : 0 - process->fingerprint;
        }
    }
}

struct pair {
    size_t indexes[SIDES];
    const struct process_summary *summaries[SIDES];
};

/* Counts the ops of A up to `end`, or to the first that B has otherwise; returns where that is. */
static uint64_t count_same(const struct scan *scan, const struct pair *pair, uint64_t first, uint64_t end,
                           struct op_counts *counts)
{
    struct op_key *keys[SIDES] = {allocate(BATCH, sizeof **keys), allocate(BATCH, sizeof **keys)};
    bool same = true;
    while (same && first < end) {
        const struct range_of_run batch = {first, end - first < BATCH ? end : first + BATCH};
        for (int side = 0; same && side < SIDES; side++)
            same = scan->source->keys(&scan->source->surveys[side], pair->indexes[side], batch, keys[side]);
        for (const struct op_key *a = keys[SIDE_A], *b = keys[SIDE_B]; same && first < batch.end; a++, b++) {
            same = a->counts == b->counts && (!a->counts || a->fingerprint == b->fingerprint);
            first += same;
            counts->matched += same && a->counts;
            counts->agreeing += same && a->counts && a->hashed;
        }
    }
    free(keys[SIDE_A]);
    free(keys[SIDE_B]);
    return first;
}

/* Returns the orders to hold, and counts the others. */
static struct range_of_run choose_orders(struct scan *scan, const struct pair *pair, uint64_t bytes,
                                         struct op_counts *left_out)
{
    const struct process_summary *a = pair->summaries[SIDE_A], *b = pair->summaries[SIDE_B];
    if (a->fingerprint == b->fingerprint && a->ops == b->ops) {
        *left_out = (struct op_counts){{a->ops, b->ops}, .matched = a->ops, a->hashed};
        return (struct range_of_run){0};
    }
    uint64_t length = bytes / ((a->bytes + b->bytes) / (a->ops + 1) + 1) + LEAST_HELD;
    uint64_t parting = count_same(scan, pair, 0, least(a->order_count, b->order_count), left_out);
    uint64_t first = parting - least(parting, length / LEAD_SHARE);
    struct op_counts lead = {0};
    count_same(scan, pair, first, parting, &lead);
    left_out->matched -= lead.matched;
    left_out->agreeing -= lead.agreeing;
    left_out->ops[SIDE_A] = left_out->ops[SIDE_B] = left_out->matched;
    scan->helpers_cut |= first + length < a->order_count || first + length < b->order_count;
    return (struct range_of_run){first, first + length};
}

static void abridge(struct scan *scan, const struct pair *pair, uint64_t bytes)
{
    struct op_counts left_out = {0};
    const struct range_of_run held = choose_orders(scan, pair, bytes, &left_out);
    struct helpers *helpers = scan_helpers_at(scan, pair->summaries[SIDE_A]->positions.first);
    left_out.helpers_agreeing = left_out.agreeing;
    op_counts_add(&helpers->left_out, &left_out);
    for (int side = 0; side < SIDES; side++) {
        const struct process_summary *process = pair->summaries[side];
        uint64_t count = least(held.end, process->order_count) - held.first;
        uint64_t spared = process->bytes - process->bytes / process->order_count * count;
        scan->abridgements[side][pair->indexes[side]] = (struct abridgement){true, held, left_out.agreeing};
        scan->spared_bytes[section_at(scan->sectioning, helpers->step)] += spared;
        helpers->bytes -= spared;
    }
}

static bool may_abridge(const struct scan *scan, const struct process_summary *process)
{
    return sectioning_has_steps(scan->sectioning) && process->helper && process->plain &&
           process->order_count > LEAST_HELD && process->positions.end == process->positions.first + 1 &&
           scan_helpers_at(scan, process->positions.first)->bytes > scan->source->window_bytes / LONG_SHARE;
}

bool scan_abridge_helpers(struct scan *scan)
{
    const struct survey *surveys = scan->source->surveys;
    struct map by_lane = {0};
    LIST(struct pair) pairs = {0};
    size_t differing = 0;
    for (size_t i = 0; i < surveys[SIDE_B].trace->processes.count; i++)
        if (may_abridge(scan, &surveys[SIDE_B].processes[i]))
            *map_slot(&by_lane, surveys[SIDE_B].processes[i].lane) = &surveys[SIDE_B].processes[i];
    for (size_t i = 0; i < surveys[SIDE_A].trace->processes.count; i++) {
        const struct process_summary *a = &surveys[SIDE_A].processes[i], *b = map_get(&by_lane, a->lane);
        if (!may_abridge(scan, a) || !b || a->positions.first != b->positions.first)
            continue;
        LIST_ADD(pairs, (struct pair){{i, (size_t)(b - surveys[SIDE_B].processes)}, {a, b}});
        differing += a->fingerprint != b->fingerprint;
    }
    for (int side = 0; pairs.count && side < SIDES; side++)
        scan->wanted[side].abridgements = scan->abridgements[side] = arena_allocate(
            &scan->gathered.arena, surveys[side].trace->processes.count, sizeof(struct abridgement));
    for (size_t i = 0; i < pairs.count; i++)
        abridge(scan, &pairs.items[i], scan->source->window_bytes / HELD_SHARE / (differing ? differing : 1));
    free(pairs.items);
    map_free(&by_lane);
    return pairs.count > 0;
}

void scan_count_left_out(struct scan *scan, const struct window *window)
{
    for (size_t i = 0; scan->abridgements[SIDE_A] && i < scan->helpers.capacity; i++) {
        const struct helpers *helpers = scan->helpers.entries[i].value;
        if (helpers && window_holds(window, (uint32_t)helpers->step))
            op_counts_add(&scan->counts, &helpers->left_out);
    }
}
