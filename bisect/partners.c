/* Pairs the named regions of two traces. */
#include "bisect/by_name.h"

struct matching {
    const struct named_regions *a, *b;
    const struct named_region **partners;
    bool *taken;
};

static bool same_function(const struct named_region *a, const struct named_region *b)
{
    size_t length = strcspn(a->name, "[");
    return a->name[length] && strncmp(a->name, b->name, length + 1) == 0;
}

static void pair_leftover_tests(const struct matching *matching, bool of_one_function)
{
    for (size_t i = 0; i < matching->a->all.count; i++) {
        const struct named_region *a = &matching->a->all.items[i];
        for (size_t j = 0; a->kind == REGION_OF_TEST && !matching->partners[i] && j < matching->b->all.count;
             j++) {
            const struct named_region *b = &matching->b->all.items[j];
            if (matching->taken[j] || b->kind != REGION_OF_TEST || (of_one_function && !same_function(a, b)))
                continue;
            matching->partners[i] = b;
            matching->taken[j] = true;
        }
    }
}

const struct named_region **regions_pair(const struct trace *const traces[SIDES], enum region_kind kind,
                                         bool one_command)
{
    struct matching matching = {traces[SIDE_A]->regions, traces[SIDE_B]->regions};
    matching.partners = allocate(matching.a->all.count + 1, sizeof(const struct named_region *));
    matching.taken = allocate(matching.b->all.count + 1, sizeof *matching.taken);
    for (size_t i = 0; i < matching.a->all.count; i++) {
        const struct named_region *a = &matching.a->all.items[i],
                                  *b = named_region_called(traces[SIDE_B], a->name);
        if (a->kind != kind || !b || b->kind != kind)
            continue;
        matching.partners[i] = b;
        matching.taken[b - matching.b->all.items] = true;
    }
    /* An id may hold a parameter that was drawn at random, and an edit renames tests. */
    if (kind == REGION_OF_TEST) {
        bool as_many = trace_count_regions(traces[SIDE_A], kind) == trace_count_regions(traces[SIDE_B], kind);
        if (as_many || one_command)
            pair_leftover_tests(&matching, true);
        if (as_many)
            pair_leftover_tests(&matching, false);
    }
    free(matching.taken);
    return matching.partners;
}
