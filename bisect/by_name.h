/* Compares named regions: two that the user picked, or all that two traces have in common. */
#pragma once

#include "bisect/bisect.h"
#include "trace/named_regions.h"

/* A NULL region stands for the whole trace. */
__attribute__((returns_nonnull)) struct finding *
bisect_regions(const struct trace *const traces[SIDES], const struct named_region *const regions[SIDES],
               const struct bisect_options *options);

/* Whether the traces mean nothing as wholes: both are of tests, which run in any order, or one was paused. */
bool traces_pair_by_name(const struct trace *const traces[SIDES]);

__attribute__((returns_nonnull)) struct finding *bisect_by_name(const struct trace *const traces[SIDES],
                                                                const struct bisect_options *options);

/* That test alone, or NULL for none, unless it agrees; then all. If a trace lacks it, no op is matched. */
__attribute__((returns_nonnull)) struct finding *bisect_test_first(const struct trace *const traces[SIDES],
                                                                   const char *test,
                                                                   const struct bisect_options *options);

/* For a run that passed and one that failed, neither of which has tests. */
__attribute__((returns_nonnull)) struct finding *bisect_outcomes(const struct trace *const traces[SIDES],
                                                                 const struct bisect_options *options);

/* partners.c: for each region of trace A, its partner of that kind in B, or NULL. The caller frees the array.
 */
const struct named_region **regions_pair(const struct trace *const traces[SIDES], enum region_kind kind,
                                         bool one_command);

/* outcomes.c: as the trace has it, or "unfinished"; NULL for what is no test. */
const char *region_outcome(struct arena *arena, const struct named_region *region);

/* Gives each excerpt a last op that hands over its outcome, so that what flowed in before is examined. */
void outcomes_add_ops(struct trace *const excerpts[SIDES]);

/* Whether its cause is a call that let something in. */
bool origin_has_entry(const struct origin *origin);

/* Words the origin that those ops became. */
void outcomes_describe(struct finding *finding, struct origin *origin);

/* causes_tests.c: once a cause is decided, names the test that ran before and changed something. */
void blame_earlier_tests(struct finding *finding, struct origin *origin);
