/* Which positions each window takes. It may take part of a section, so that it does not grow with the run. */
#include "bisect/scan.h"

enum {
    LEAST_MARGIN = 2, /* on either side of a core: so many steps or rounds, or times LEAST_ORDERS */
    /* The parts of a window's memory. */
    LEAD_SHARE = 16,
    FOLLOWING_SHARE = 4,
    CORE_SHARE = 2
};

void scan_want(struct scan *scan, struct range_of_run range)
{
    for (int side = 0; side < SIDES; side++)
        ranges_add(&scan->wanted[side].positions, range);
}

/* Returns the memory that it adds. */
static uint64_t want_step(struct scan *scan, uint64_t step)
{
    const struct helpers *helpers = scan_helpers_at(scan, step);
    if (ranges_meet(&scan->wanted->positions, range_at(step)))
        return 0;
    scan_want(scan, range_at(step));
    return most(scan_bytes_at(scan, step), helpers ? helpers->bytes : 0);
}

uint64_t scan_beginning(const struct scan *scan)
{
    uint64_t end = LEAST_ORDERS;
    for (const struct survey *survey = scan->source->surveys; survey < scan->source->surveys + SIDES;
         survey++)
        for (size_t i = 0; i < survey->trace->processes.count; i++)
            if (survey->processes[i].positions.end <= scan->sectioning->length)
                end = most(end, survey->processes[i].positions.end);
    return end;
}

/* What every window has: how each run begins, where weights and data are made; and the latest loaders'
 * workers that differ, all of whose ops have the step at which they were started. Returns the memory that it
 * takes. */
static uint64_t want_background(struct scan *scan, uint64_t first)
{
    for (int side = 0; side < SIDES; side++)
        scan->wanted[side].positions.count = 0;
    if (scan->sectioning->by_order) {
        scan_want(scan, (struct range_of_run){0, scan_beginning(scan)});
        return 0;
    }
    uint64_t bytes = 0, latest = 0;
    for (int side = 0; side < SIDES; side++) {
        const struct section *sections = scan->source->surveys[side].sections;
        size_t i = scan->start;
        while (i + 1 < scan->sectioning->count && sections[i].ops == 0)
            i++;
        bytes += want_step(scan, sections[i].positions.first);
    }
    for (size_t i = 0; i < scan->helpers.capacity; i++) {
        const struct helpers *helpers = scan->helpers.entries[i].value;
        if (helpers && helpers->difference && helpers->step < first)
            latest = most(latest, helpers->step);
    }
    return bytes + want_step(scan, latest);
}

static uint64_t least_margin(const struct scan *scan)
{
    return scan->sectioning->by_order ? LEAST_MARGIN * LEAST_ORDERS : LEAST_MARGIN;
}

uint64_t scan_lead(const struct scan *scan, uint64_t first)
{
    return least(scan_back(scan, first, scan->source->window_bytes / LEAD_SHARE),
                 first - least(first, least_margin(scan)));
}

static void want_core(struct scan *scan, uint64_t first, uint64_t end, struct window *window)
{
    bool stepless = !sectioning_has_steps(scan->sectioning);
    uint64_t budget = scan->source->window_bytes, low = scan_lead(scan, first);
    uint64_t high = end >= scan->stop ? end
                                      : most(scan_forward(scan, end, budget / FOLLOWING_SHARE, true),
                                             end + least_margin(scan));
    high = high >= scan->stop ? most(high, section_start(scan->sectioning, scan->end)) : high;
    if (scan->limited)
        high = least(high, scan->stop + 1);
    scan_want(scan, (struct range_of_run){low, high});
    const struct range_of_run *around = ranges_meet(&scan->wanted->positions, range_at(low));
    low = around ? around->first : low;
    const struct survey *surveys = scan->source->surveys;
    *window = (struct window){scan->sectioning,
                              stepless ? 0 : (uint32_t)first,
                              stepless || end >= scan->stop ? UINT32_MAX : (uint32_t)end,
                              {low, low},
                              {scan->mostly_uncovered[SIDE_A], scan->mostly_uncovered[SIDE_B]},
                              {surveys[SIDE_A].trace->op_count, surveys[SIDE_B].trace->op_count},
                              scan->parts};
    for (int side = 0; side < SIDES; side++)
        window->core[side] =
            (struct range_of_run){stepless ? first : 0, stepless && end < scan->stop ? end : UINT64_MAX};
}

/* A core ends in a suspect section, and where it has more than one, at the end of that. */
static uint64_t end_of_core(const struct scan *scan, uint64_t first, uint64_t bytes)
{
    const struct sectioning *sectioning = scan->sectioning;
    uint64_t end = most(scan_forward(scan, first, bytes, false), first + scan_stride_at(scan, first));
    size_t own = section_at(sectioning, first);
    size_t past = end >= scan->stop ? scan->end : section_at(sectioning, end);
    if (past <= own)
        return end;
    while (!scan->suspect[past - 1])
        past--;
    return section_start(sectioning, past);
}

uint64_t scan_plan(struct scan *scan, uint64_t first, struct window *window)
{
    /* So that time stays linear if what every window has is large. */
    uint64_t budget = most(want_background(scan, first), scan->source->window_bytes / CORE_SHARE);
    /* Without steps, nothing tells where in the other run a later op belongs. */
    uint64_t end = scan->sectioning->by_order ? UINT64_MAX : end_of_core(scan, first, budget);
    for (size_t i = 0; scan->sectioning->by_order && section_start(scan->sectioning, i) < first; i++)
        if (scan_is_notable(scan, i))
            scan_want(scan, section_range(scan->sectioning, i));
    want_core(scan, first, end, window);
    return end;
}

void scan_plan_ending(struct scan *scan, uint32_t end_step, struct window *window)
{
    uint64_t last = end_step ? end_step - 1 : 0;
    want_background(scan, 0);
    want_core(scan, last, last + 1, window);
    window->first_step = 0;
    window->end_step = UINT32_MAX;
}
