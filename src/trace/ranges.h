/* Sets of positions in a run: of steps, or of ops counted from the start of their process. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* Empty if `end` is 0. */
struct range_of_run {
    uint64_t first, end;
};

/* In order, and apart from one another; starts zeroed. */
struct ranges {
    struct range_of_run *items;
    size_t count, capacity;
};

static inline void range_widen(struct range_of_run *range, struct range_of_run more)
{
    if (more.end && (!range->end || more.first < range->first))
        range->first = more.first;
    range->end = more.end > range->end ? more.end : range->end;
}

static inline struct range_of_run range_at(uint64_t position)
{
    return position == UINT64_MAX ? (struct range_of_run){position - 1, position}
                                  : (struct range_of_run){position, position + 1};
}

void ranges_add(struct ranges *ranges, struct range_of_run range);

/* The first that shares a position with `range`, or NULL. */
const struct range_of_run *ranges_meet(const struct ranges *ranges, struct range_of_run range);
