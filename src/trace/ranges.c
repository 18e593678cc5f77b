#include "trace/ranges.h"

#include "util/memory.h"

#include <string.h>

/* The index of the first that ends at `position` or later. */
static size_t reaching(const struct ranges *ranges, uint64_t position)
{
    size_t low = 0, high = ranges->count;
    while (low < high) {
        size_t middle = low + (high - low) / 2;
        if (ranges->items[middle].end < position)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

void ranges_add(struct ranges *ranges, struct range_of_run range)
{
    if (range.first >= range.end)
        return;
    size_t first = reaching(ranges, range.first), end = first;
    ranges->items = list_make_room(ranges->items, ranges->count, &ranges->capacity, sizeof range);
    while (end < ranges->count && ranges->items[end].first <= range.end)
        range_widen(&range, ranges->items[end++]);
    memmove(ranges->items + first + 1, ranges->items + end, (ranges->count - end) * sizeof range);
    ranges->items[first] = range;
    ranges->count = ranges->count + 1 - (end - first);
}

const struct range_of_run *ranges_meet(const struct ranges *ranges, struct range_of_run range)
{
    size_t index = range.first < range.end ? reaching(ranges, range.first + 1) : ranges->count;
    return index < ranges->count && ranges->items[index].first < range.end ? &ranges->items[index] : NULL;
}
