/* Questions about the named regions that a trace was found to have. */
#include "trace/coverage.h"
#include "trace/marks.h"
#include "trace/named_regions.h"

const struct named_region *named_region_called(const struct trace *trace, const char *name)
{
    const struct named_regions *regions = trace->regions;
    name = pool_intern(trace->pool, name, strlen(name));
    uintptr_t number = (uintptr_t)map_get(&regions->indexes, (uintptr_t)name);
    return number ? &regions->all.items[number - 1] : NULL;
}

const char *named_region_fact(struct arena *arena, const struct named_region *region, enum region_side side,
                              const char *key)
{
    size_t length = strlen(key);
    for (const char *line = region->facts[side], *end; *line; line = end + (*end != '\0')) {
        end = strchrnul(line, '\n');
        if (strncmp(line, key, length) == 0 && line[length] == '=')
            return arena_format(arena, "%.*s", (int)(end - line - (ptrdiff_t)length - 1), line + length + 1);
    }
    return NULL;
}

bool named_region_failed(struct arena *arena, const struct named_region *region)
{
    const char *outcome = named_region_fact(arena, region, AT_END, REGION_OUTCOME);
    return outcome ? strcmp(outcome, "failed") == 0 : region->open && region->kind == REGION_OF_TEST;
}

size_t process_op_index(const struct trace_file *process, uint64_t order)
{
    size_t low = 0, high = process->ops.count;
    while (low < high) {
        size_t middle = low + (high - low) / 2;
        if (process->ops.items[middle].order < order)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

size_t named_region_op_count(const struct named_region *region)
{
    size_t count = 0;
    for (size_t i = 0; i < region->stretches.count; i++) {
        const struct stretch *stretch = &region->stretches.items[i];
        size_t end = process_op_index(stretch->process, stretch->end_order);
        for (size_t j = process_op_index(stretch->process, stretch->first_order); j < end; j++)
            count += !op_is_region(&stretch->process->ops.items[j]);
    }
    return count;
}

const struct named_region *named_region_around(const struct trace *trace, const struct trace_file *process,
                                               uint64_t order)
{
    const struct named_regions *regions = trace->regions;
    for (size_t i = regions->all.count; i-- > 0;) {
        const struct named_region *region = &regions->all.items[i];
        for (size_t j = 0; j < region->stretches.count; j++) {
            const struct stretch *stretch = &region->stretches.items[j];
            if (stretch->process == process && stretch->first_order <= order && order < stretch->end_order)
                return region;
        }
    }
    return NULL;
}

bool trace_is_paused(const struct trace *trace)
{
    return trace_note(trace, NOTE_PAUSED) != NULL;
}

size_t trace_count_regions(const struct trace *trace, enum region_kind kind)
{
    size_t count = 0;
    for (size_t i = 0; i < trace->regions->all.count; i++)
        count += trace->regions->all.items[i].kind == kind;
    return count;
}

bool named_regions_share_ops(const struct named_region *a, const struct named_region *b)
{
    for (size_t i = 0; i < a->stretches.count; i++) {
        for (size_t j = 0; j < b->stretches.count; j++) {
            const struct stretch *left = &a->stretches.items[i], *right = &b->stretches.items[j];
            uint64_t first = left->first_order > right->first_order ? left->first_order : right->first_order,
                     end = left->end_order < right->end_order ? left->end_order : right->end_order;
            if (left->process == right->process &&
                process_op_index(left->process, first) < process_op_index(left->process, end))
                return true;
        }
    }
    return false;
}
