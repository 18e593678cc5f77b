/* Compares one region with another. */
#pragma once

#include "bisect/by_name.h"

struct region_pair {
    const struct trace *const *traces;
    const struct named_region *regions[SIDES];
    const struct bisect_options *options;
    bool outcomes_differ;
};

/* Once, on excerpts with those extras. */
struct finding *region_pair_bisect(const struct region_pair *pair, unsigned extras, bool with_outcomes);

/* In depth, it follows a difference back into what ran before the regions. */
struct finding *region_pair_compare(struct region_pair *pair, bool in_depth);
