/* How much of a run is recorded: the detail, the window and the filters. Each setting has an option, a
 * variable and a note, all with the same text; see docs/long-runs.md. Nothing here allocates. */
#pragma once

#include "trace/op.h"
#include "util/error.h"

/* So that a reader that knows no extents does not take a part of a run for the whole. */
#define NOTE_PARTIAL "failed.extent"
#define PARTIAL_REASON "only a part of the run was to be recorded"

/* Its value is the step in which the file reached its cap. */
#define NOTE_FULL "failed.max_size"

/* The last step before the window in which the process forked. */
#define NOTE_FORKED "extent.forked"

/* The ops that stand for a step. */
#define SUMMARY_BATCH "ndbisect::batch"
#define SUMMARY_LOSS "ndbisect::loss"
#define SUMMARY_WEIGHTS "ndbisect::weights"
#define SUMMARY_OTHER_WEIGHTS "ndbisect::other_weights"
#define SUMMARY_BUFFERS "ndbisect::buffers"

enum detail {
    DETAIL_OP,
    DETAIL_OUTPUTS,
    DETAIL_STEP,
    DETAIL_COUNT
};

enum extent_setting {
    EXTENT_DETAIL,
    EXTENT_EVERY,
    EXTENT_WINDOW,
    EXTENT_RANKS,
    EXTENT_OPS,
    EXTENT_LAYERS,
    EXTENT_SETTINGS
};

extern const struct extent_name {
    const char *option, *variable, *note;
} extent_names[EXTENT_SETTINGS];

/* The last step of a window that is open at its end. */
#define NO_LAST_STEP (UINT32_MAX - 1)

struct extent {
    const char *texts[EXTENT_SETTINGS]; /* NULL where it is the default */
    enum detail detail;
    uint32_t every;
    uint32_t first_step, last_step;
};

/* Fills in the rest from `texts`. An error names the option, or with `as_variables` the variable. */
bool extent_parse(struct extent *extent, bool as_variables, struct error *error);
bool extent_from_environment(struct extent *extent, struct error *error);

const char *detail_name(enum detail detail);

bool extent_has_step(const struct extent *extent, uint32_t step);
bool extent_has_rank(const struct extent *extent, int rank);

/* The first that it has from that one on, or INT_MAX. */
int extent_next_rank(const struct extent *extent, int from);
bool extent_has_op(const struct extent *extent, const char *name, const struct call_site *site);

static inline bool extent_filters_ops(const struct extent *extent)
{
    return extent->texts[EXTENT_OPS] || extent->texts[EXTENT_LAYERS];
}

/* Whether some ops are left out. */
static inline bool extent_is_partial(const struct extent *extent)
{
    return extent->detail == DETAIL_STEP || extent->texts[EXTENT_WINDOW] || extent->texts[EXTENT_RANKS] ||
           extent_filters_ops(extent);
}
