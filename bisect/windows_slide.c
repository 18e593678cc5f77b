/* Windows over runs without steps. Nothing says where in one run an op of the other belongs, so each window
 * is cut at ops that a simple walk finds to be counterparts, and the next begins from those. */
#include "bisect/scan.h"
#include "trace/named_regions.h"
#include "util/hash.h"

enum {
    NEAR = 8,    /* ops that are passed over for one with the same values */
    FAR = 4096,  /* for one of the same site */
    STRIDE = 64, /* where there is none */
    /* Of the eighths of a window, the last two only show where differences go, and the next begins one
     * earlier. */
    PARTS = 8,
    CORE_END = 6,
    NEXT_START = 5
};

/* What an op is known by, each more closely than the one before. */
struct keys {
    uint64_t site, inputs, all;
};

struct row {
    struct trace_file *process;
    size_t first, count; /* its ops from the window's start on */
    struct keys *keys;
};

struct spot {
    size_t at[SIDES];
};

struct path {
    struct spot *items;
    size_t count, capacity;
};

static struct keys keys_of(const struct traced_op *op, bool same_code)
{
    const struct op_info *info = op->info;
    uint64_t site = hash_pointer(hash_pointer(info->phase, info->name), same_code ? info->site : NULL);
    uint64_t inputs = 0, outputs = 0;
    for (const struct operand *each = op->operands; each < op->operands + op->operand_count; each++) {
        uint64_t *hash = operand_written(each) ? &outputs : &inputs;
        *hash = hash_mix(*hash, operand_content(each));
        site = hash_pointer(site, each->form->name);
    }
    return (struct keys){site, site + inputs, hash_mix(site + inputs, outputs)};
}

/* Passes over the fewest ops of one run, if that comes to a counterpart of the other's. */
static bool catch_up(const struct row rows[SIDES], struct spot *spot, size_t furthest, bool by_values)
{
    for (size_t distance = 1; distance <= furthest; distance++) {
        for (int side = 0; side < SIDES; side++) {
            if (spot->at[side] + distance >= rows[side].count)
                continue;
            const struct keys *ahead = &rows[side].keys[spot->at[side] + distance],
                              *other = &rows[!side].keys[spot->at[!side]];
            if (by_values ? ahead->all == other->all : ahead->site == other->site) {
                spot->at[side] += distance;
                return true;
            }
        }
    }
    return false;
}

/* In a loop that computes the same again, the next round's op is no counterpart. */
static bool recurs(const struct row *row, size_t index)
{
    for (size_t i = index > NEAR ? index - NEAR : 0; i <= index + NEAR && i < row->count; i++)
        if (i != index && row->keys[i].all == row->keys[index].all)
            return true;
    return false;
}

static bool find_counterparts(const struct row rows[SIDES], struct spot *spot)
{
    const struct keys *a = &rows[SIDE_A].keys[spot->at[SIDE_A]], *b = &rows[SIDE_B].keys[spot->at[SIDE_B]];
    if (a->inputs == b->inputs || (a->site == b->site && (recurs(&rows[SIDE_A], spot->at[SIDE_A]) ||
                                                          recurs(&rows[SIDE_B], spot->at[SIDE_B]))))
        return true;
    return catch_up(rows, spot, NEAR, true) || a->site == b->site || catch_up(rows, spot, FAR, false);
}

static struct path walk(const struct row rows[SIDES])
{
    struct path path = {0};
    for (struct spot spot = {0};
         spot.at[SIDE_A] < rows[SIDE_A].count && spot.at[SIDE_B] < rows[SIDE_B].count;) {
        bool found = find_counterparts(rows, &spot);
        if (found)
            LIST_ADD(path, spot);
        for (int side = 0; side < SIDES; side++)
            spot.at[side] += found ? 1 : STRIDE;
    }
    return path;
}

/* The one process that has ops past the first section, or SIZE_MAX. */
static size_t only_long_process(const struct survey *survey)
{
    size_t found = SIZE_MAX;
    for (size_t i = 0; i < survey->trace->processes.count; i++) {
        if (survey->processes[i].positions.end <= survey->sectioning.length)
            continue;
        if (found != SIZE_MAX)
            return SIZE_MAX;
        found = i;
    }
    return found;
}

static uint64_t end_of_window(const struct scan *scan, enum side side)
{
    const struct slide *slide = &scan->slide;
    const struct process_summary *process = &scan->source->surveys[side].processes[slide->processes[side]];
    uint64_t each = process->bytes / process->positions.end + 1;
    const struct section *section =
        &scan->source->surveys[side].sections[section_at(scan->sectioning, slide->cores[side])];
    if (section->ops > 0 && section->bytes / section->ops > each)
        each = section->bytes / section->ops;
    return most(slide->starts[side] + scan->source->window_bytes / SIDES / each,
                slide->cores[side] + (uint64_t)PARTS / 2 * LEAST_ORDERS);
}

bool slide_begin(struct scan *scan, const struct window *window)
{
    struct slide *slide = &scan->slide;
    for (int side = 0; side < SIDES; side++)
        if ((slide->processes[side] = only_long_process(&scan->source->surveys[side])) == SIZE_MAX)
            return false;
    for (int side = 0; side < SIDES; side++) {
        struct ranges *wanted = &scan->wanted[side].positions;
        slide->cores[side] = window->core[side].first;
        slide->starts[side] = scan_lead(scan, slide->cores[side]);
        wanted->items[wanted->count - 1].end = most(end_of_window(scan, side), scan_beginning(scan));
    }
    return slide->used = true;
}

bool slide_leaves_differences(const struct scan *scan)
{
    uint64_t sums[SIDES] = {0};
    for (int side = 0; side < SIDES; side++) {
        const struct survey *survey = &scan->source->surveys[side];
        for (size_t i = 0; i < survey->trace->processes.count; i++)
            sums[side] += i == scan->slide.processes[side] ? 0 : survey->processes[i].fingerprint;
    }
    return sums[SIDE_A] != sums[SIDE_B];
}

static void drop_ops(struct trace *trace, struct trace_file *process, size_t first, size_t end)
{
    for (size_t i = first; i < end; i++) {
        bool region = op_is_region(&process->ops.items[i]);
        process->region_count -= region;
        *(region ? &trace->region_count : &trace->op_count) -= 1;
    }
    if (end > first)
        memmove(process->ops.items + first, process->ops.items + end,
                (process->ops.count - end) * sizeof *process->ops.items);
    process->ops.count -= end - first;
}

static struct row take_row(const struct scan *scan, struct trace *trace, enum side side, bool same_code)
{
    const struct slide *slide = &scan->slide;
    struct row row = {&trace->processes.items[slide->processes[side]]};
    row.first = process_op_index(row.process, row.process->first_order + slide->starts[side]);
    row.count = row.process->ops.count - row.first;
    row.keys = allocate(row.count + 1, sizeof *row.keys);
    for (size_t i = 0; i < row.count; i++)
        row.keys[i] = keys_of(&row.process->ops.items[row.first + i], same_code);
    return row;
}

static uint64_t position_at(const struct row *row, size_t index)
{
    return row->process->ops.items[row->first + index].order - row->process->first_order;
}

static bool reaches_end(const struct scan *scan, const struct row *row, enum side side)
{
    return row->count == 0 ||
           position_at(row, row->count - 1) + 1 >=
               scan->source->surveys[side].processes[scan->slide.processes[side]].positions.end;
}

void slide_cut(struct scan *scan, struct trace *const traces[SIDES], struct window *window)
{
    struct slide *slide = &scan->slide;
    bool same_code = !traces_have_other_code(traces[SIDE_A], traces[SIDE_B]), ends[SIDES];
    struct row rows[SIDES];
    for (int side = 0; side < SIDES; side++) {
        rows[side] = take_row(scan, traces[side], side, same_code);
        ends[side] = reaches_end(scan, &rows[side], side);
        window->core[side] = (struct range_of_run){slide->cores[side], UINT64_MAX};
        window->long_processes[side] = rows[side].process;
    }
    struct path path = walk(rows);
    size_t core_end = path.count * CORE_END / PARTS;
    slide->spacing = path.count / PARTS;
    slide->whole = ends[SIDE_A] && ends[SIDE_B];
    size_t beyond[SIDES]; /* the last pair */
    for (int side = 0; side < SIDES; side++)
        beyond[side] = rows[side].count - (path.count ? path.items[path.count - 1].at[side] + 1 : 0);
    /* The runs have too little in common here for the next window to get further, or one is much the longer.
     * A later window would have too few pairs to show that its loop goes on. */
    slide->last = slide->whole || path.count < PARTS;
    for (int side = 0; side < SIDES && !slide->last; side++)
        slide->last = position_at(&rows[side], path.items[core_end].at[side]) <= slide->cores[side] ||
                      (ends[!side] && 2 * beyond[side] > rows[side].count);
    slide->adrift = slide->last && !slide->whole && (!ends[SIDE_A] || beyond[SIDE_A]) &&
                    (!ends[SIDE_B] || beyond[SIDE_B]);
    for (int side = 0; side < SIDES; side++) {
        if (!slide->last) {
            window->core[side].end = position_at(&rows[side], path.items[core_end].at[side]);
            slide->next_starts[side] =
                position_at(&rows[side], path.items[path.count * NEXT_START / PARTS].at[side]);
            drop_ops(traces[side], rows[side].process,
                     rows[side].first + path.items[path.count - 1].at[side] + 1,
                     rows[side].process->ops.count);
        }
        free(rows[side].keys);
    }
    free(path.items);
}

void slide_on(struct scan *scan, struct window *window)
{
    struct slide *slide = &scan->slide;
    for (int side = 0; side < SIDES; side++) {
        slide->starts[side] = slide->next_starts[side];
        slide->cores[side] = window->core[side].end;
    }
    slide->windows++;
    if (slide->spacing >= LEAST_ORDERS / 4)
        slide_skim(scan, slide->spacing);
    for (int side = 0; side < SIDES; side++) {
        struct selection *wanted = &scan->wanted[side];
        wanted->positions.count = 0;
        wanted->only_process = slide->processes[side] + 1;
        ranges_add(&wanted->positions, (struct range_of_run){slide->starts[side], end_of_window(scan, side)});
        window->unbroken[side] = slide->starts[side];
    }
}
