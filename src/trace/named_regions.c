#include "trace/named_regions.h"

#include "trace/ceilings.h"
#include "trace/coverage.h"
#include "trace/decode.h"
#include "trace/families.h"
#include "trace/marks.h"
#include "util/hash.h"

/* A region as one file has it. */
struct interval {
    size_t region;
    const struct mark *begin, *end; /* the end is NULL while it is open */
    uint32_t first_mark, end_mark;
    uintptr_t outer; /* 1 + the index of the one of its name that was open when it began */
};

struct intervals {
    struct interval *items;
    size_t count, capacity;
};

bool decode_mark(struct pool *pool, struct trace_file *file, struct trace_note note)
{
    static const char *const keys[] = {
        [MARK_BEGIN] = NOTE_MARK_BEGIN, [MARK_END] = NOTE_MARK_END, [MARK_SEEN] = NOTE_MARK_SEEN};
    struct mark mark = {0};
    while (mark.kind < COUNT_OF(keys) && strcmp(keys[mark.kind], note.key) != 0)
        mark.kind++;
    if (mark.kind == COUNT_OF(keys))
        return false;
    char *at = (char *)note.value;
    mark.order = strtoull(at, &at, 10);
    mark.step = (uint32_t)strtoull(at, &at, 10);
    mark.time = strtoull(at, &at, 10);
    at += *at == ' ';
    const char *end = strchrnul(at, '\n');
    mark.name = pool_intern(pool, at, (size_t)(end - at));
    mark.facts = end + (*end != '\0');
    LIST_ADD(file->marks, mark);
    return true;
}

static size_t find_or_add(const struct trace *trace, struct named_regions *regions,
                          const struct trace_file *file, const struct mark *begin, size_t earlier)
{
    struct arena arena = {0};
    const char *name = earlier ? arena_format(&arena, "%s#%zu", begin->name, earlier + 1) : begin->name;
    name = pool_intern(trace->pool, name, strlen(name));
    struct named_region region = {name, {begin->facts, ""}, file};
    region.kind = named_region_fact(&arena, &region, AT_BEGINNING, REGION_TEST)      ? REGION_OF_TEST
                  : named_region_fact(&arena, &region, AT_BEGINNING, REGION_FIXTURE) ? REGION_OF_FIXTURE
                                                                                     : REGION_OF_USER;
    arena_free(&arena);
    void **slot = map_slot(&regions->indexes, (uintptr_t)name);
    if (!*slot) {
        LIST_ADD(regions->all, region);
        *slot = (void *)regions->all.count;
    }
    return (uintptr_t)*slot - 1;
}

/* An end belongs to the latest beginning of its name that is still open. */
static struct intervals pair_marks(const struct trace *trace, struct named_regions *regions,
                                   const struct trace_file *file)
{
    struct intervals intervals = {0};
    struct map uses = {0}, innermost = {0};
    uint32_t number = 0, open_tests = 0;
    for (size_t i = 0; i < file->marks.count; i++) {
        const struct mark *mark = &file->marks.items[i];
        number += mark->kind != MARK_SEEN;
        void **open = map_slot(&innermost, (uintptr_t)mark->name);
        if (mark->kind == MARK_BEGIN) {
            size_t region =
                find_or_add(trace, regions, file, mark, map_increment(&uses, (uintptr_t)mark->name));
            LIST_ADD(intervals, (struct interval){region, mark, NULL, number, UINT32_MAX, (uintptr_t)*open});
            *open = (void *)intervals.count;
            open_tests += regions->all.items[region].kind == REGION_OF_TEST;
            regions->too_deep |= open_tests > MOST_OPEN_TESTS;
        } else if (mark->kind == MARK_END && *open && intervals.items) {
            struct interval *interval = &intervals.items[(uintptr_t)*open - 1];
            interval->end = mark;
            interval->end_mark = number;
            regions->all.items[interval->region].facts[AT_END] = mark->facts;
            *open = (void *)interval->outer;
            open_tests -= regions->all.items[interval->region].kind == REGION_OF_TEST;
        }
    }
    for (size_t i = 0; i < intervals.count; i++)
        regions->all.items[intervals.items[i].region].open |= !intervals.items[i].end;
    map_free(&uses);
    map_free(&innermost);
    return intervals;
}

static struct stretch stretch_between(const struct trace_file *process, const struct mark *begin,
                                      const struct mark *end)
{
    /* A framework may count a step only when the next one begins. */
    size_t first = process_op_index(process, begin->order);
    bool has_op = first < process->ops.count && (!end || process->ops.items[first].order < end->order);
    return (struct stretch){process, begin->order, end ? end->order : UINT64_MAX,
                            has_op ? process->ops.items[first].step : begin->step,
                            end ? end->step : process_steps(process)};
}

/* The marks by which a process saw more of its launch's marks than before. */
struct sights {
    struct sight {
        uint64_t seen;
        const struct mark *mark;
    } * items;
    size_t count, capacity;
};

static struct sights find_sights(const struct trace_file *process)
{
    struct sights sights = {0};
    for (size_t i = 0; i < process->marks.count; i++) {
        const struct mark *mark = &process->marks.items[i];
        uint64_t seen = strtoull(mark->name, NULL, 10);
        if (mark->kind == MARK_SEEN && (sights.count == 0 || seen > sights.items[sights.count - 1].seen))
            LIST_ADD(sights, (struct sight){seen, mark});
    }
    return sights;
}

/* Where the process first worked after a mark from outside, whose order is its number. */
static const struct mark *first_sight(const struct sights *sights, const struct mark *outside)
{
    size_t low = 0, high = sights->count;
    while (outside && low < high) {
        size_t middle = low + (high - low) / 2;
        if (sights->items[middle].seen < outside->order)
            low = middle + 1;
        else
            high = middle;
    }
    return outside && low < sights->count ? sights->items[low].mark : NULL;
}

static void add_from_outside(const struct trace *trace, struct named_regions *regions,
                             const struct trace_file *launch, const struct family *family)
{
    struct intervals intervals = pair_marks(trace, regions, launch);
    for (size_t i = 0; intervals.count > 0 && i < family->processes.count; i++) {
        const struct trace_file *process = &trace->processes.items[family->processes.items[i]];
        struct sights sights = find_sights(process);
        for (const struct interval *interval = intervals.items; interval < intervals.items + intervals.count;
             interval++) {
            const struct mark *begin = first_sight(&sights, interval->begin),
                              *end = first_sight(&sights, interval->end);
            if (begin && begin != end)
                LIST_ADD(regions->all.items[interval->region].stretches,
                         stretch_between(process, begin, end));
        }
        free(sights.items);
    }
    free(intervals.items);
}

struct descendant {
    const struct trace_file *process;
    const struct descendant *next;
};

struct lineage {
    struct map descendants; /* by process_key */
    struct arena arena;
    uint64_t looks, stretches; /* what they have cost so far */
};

static void add_to_ancestors(struct lineage *lineage, const struct trace_file *process)
{
    char *list = (char *)file_note(process, "process.ancestors");
    long long pid;
    for (int i = 0; i < MOST_ANCESTORS_READ && list && (pid = strtoll(list, &list, 10)) > 0; i++) {
        void **slot = map_slot(&lineage->descendants, process_key(process, pid));
        const struct descendant *last = *slot;
        if (!last || last->process != process)
            *slot = arena_copy(&lineage->arena, &(struct descendant){process, last}, sizeof *last);
    }
}

static bool was_open(const struct interval *interval, uint64_t time)
{
    return time >= interval->begin->time && (!interval->end || time <= interval->end->time);
}

/* A process that is started in a region belongs to it as a whole. One that a shared fixture starts may serve
 * any test. */
static void add_child(struct named_regions *regions, struct lineage *lineage,
                      const struct intervals *intervals, const struct trace_file *child)
{
    uint64_t born = (uint64_t)file_number(child, NOTE_BORN, 0);
    bool shared = false, owned = false;
    for (size_t i = 0; i < intervals->count; i++)
        shared |= was_open(&intervals->items[i], born) &&
                  regions->all.items[intervals->items[i].region].kind == REGION_OF_FIXTURE;
    for (size_t i = 0; i < intervals->count; i++) {
        struct named_region *region = &regions->all.items[intervals->items[i].region];
        if (!shared && was_open(&intervals->items[i], born)) {
            LIST_ADD(region->stretches, stretch_between(child, &(struct mark){0}, NULL));
            owned = true;
            lineage->stretches++;
        }
        region->older_worker |= !owned && child->ops.count > 0 && born < intervals->items[i].begin->time;
    }
    lineage->looks += intervals->count;
    regions->too_many = lineage->looks >> MARK_CHILD_BITS || lineage->stretches > MOST_STRETCHES;
}

/* Of the tests and fixtures that are open after a mark, the one that began last decides. */
static void place_inflows(const struct named_regions *regions, const struct intervals *intervals,
                          const struct trace_file *process)
{
    bool *in_test = allocate(process->marks.count + 1, sizeof *in_test);
    size_t *open = allocate(intervals->count, sizeof *open), depth = 0;
    for (size_t mark = 0, next = 0; mark <= process->marks.count; mark++) {
        for (; next < intervals->count && intervals->items[next].first_mark <= mark; next++)
            if (regions->all.items[intervals->items[next].region].kind != REGION_OF_USER)
                open[depth++] = next;
        while (depth > 0 && intervals->items[open[depth - 1]].end_mark <= mark)
            depth--;
        in_test[mark] =
            depth > 0 && regions->all.items[intervals->items[open[depth - 1]].region].kind == REGION_OF_TEST;
    }
    for (size_t i = 0; i < process->inflows.count; i++) {
        struct inflow *inflow = &process->inflows.items[i];
        inflow->in_test = inflow->marks <= process->marks.count && in_test[inflow->marks];
    }
    free(open);
    free(in_test);
}

static void add_own(const struct trace *trace, struct named_regions *regions, struct lineage *lineage,
                    const struct trace_file *process)
{
    struct intervals intervals = pair_marks(trace, regions, process);
    for (size_t i = 0; i < intervals.count; i++) {
        const struct interval *interval = &intervals.items[i];
        struct stretch stretch = stretch_between(process, interval->begin, interval->end);
        stretch.first_mark = interval->first_mark;
        stretch.end_mark = interval->end_mark;
        LIST_ADD(regions->all.items[interval->region].stretches, stretch);
    }
    place_inflows(regions, &intervals, process);
    const struct descendant *child =
        map_get(&lineage->descendants, process_key(process, file_number(process, "process.pid", 0)));
    for (; intervals.count > 0 && child && !regions->too_many; child = child->next)
        add_child(regions, lineage, &intervals, child->process);
    free(intervals.items);
}

static int by_process(const void *left, const void *right)
{
    const struct stretch *a = left, *b = right;
    return a->process != b->process ? COMPARE(a->process, b->process)
                                    : COMPARE(a->first_order, b->first_order);
}

struct named_regions *named_regions_find(const struct trace *trace)
{
    struct named_regions *regions = allocate(1, sizeof *regions);
    struct families families = families_find(trace);
    for (size_t i = 0; i < trace->launches.count; i++)
        add_from_outside(trace, regions, &trace->launches.items[i],
                         family_of(&families, &trace->launches.items[i]));
    families_free(&families);
    struct lineage lineage = {0};
    for (size_t i = trace->processes.count; i-- > 0;)
        add_to_ancestors(&lineage, &trace->processes.items[i]);
    for (size_t i = 0; i < trace->processes.count; i++)
        add_own(trace, regions, &lineage, &trace->processes.items[i]);
    map_free(&lineage.descendants);
    arena_free(&lineage.arena);
    for (size_t i = 0; i < regions->all.count; i++)
        LIST_SORT(regions->all.items[i].stretches, by_process);
    return regions;
}

void named_regions_free(struct named_regions *regions)
{
    if (!regions)
        return;
    for (size_t i = 0; i < regions->all.count; i++)
        free(regions->all.items[i].stretches.items);
    free(regions->all.items);
    map_free(&regions->indexes);
    free(regions);
}
