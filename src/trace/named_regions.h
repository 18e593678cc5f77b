/* The named regions of a trace, as its marks give them. OpenMP's and a compiler's regions are other things.
 */
#pragma once

#include "trace/trace.h"

/* Facts of a region that is a test. */
#define REGION_TEST "test"           /* at its beginning: FILE:LINE */
#define REGION_OUTCOME "outcome"     /* at its end: passed, failed, skipped or xfailed */
#define REGION_FAILED_AT "failed_at" /* FILE:LINE */
#define REGION_FIXTURE "fixture"

/* What one process did in a region. */
struct stretch {
    const struct trace_file *process;
    uint64_t first_order, end_order; /* the end is UINT64_MAX if it lasts as long as the file */
    uint32_t first_step, end_step;
    uint32_t first_mark, end_mark; /* of the process's own; both 0 if another process marked the region */
};

struct named_region {
    const char *name;                /* interned; a name that is used again gets "#2" */
    const char *facts[2];            /* at its beginning and its end: lines of KEY=VALUE */
    const struct trace_file *marker; /* the process or launch that first has it */
    enum region_kind {
        REGION_OF_USER,
        REGION_OF_TEST,
        REGION_OF_FIXTURE /* that tests share */
    } kind;
    bool open;
    bool older_worker; /* a process with ops was started before it, and may have worked for it */
    LIST(struct stretch) stretches;
};

struct named_regions {
    LIST(struct named_region) all; /* file by file, in the order in which they began */
    struct map indexes;
    bool too_many, too_deep; /* see trace/ceilings.h */
};

enum region_side {
    AT_BEGINNING,
    AT_END
};

/* The reader calls these. */
struct named_regions *named_regions_find(const struct trace *trace);
void named_regions_free(struct named_regions *regions);

/* NULL if there is none. */
const struct named_region *named_region_called(const struct trace *trace, const char *name);

/* NULL if the region has no such fact. */
const char *named_region_fact(struct arena *arena, const struct named_region *region, enum region_side side,
                              const char *key);

bool named_region_failed(struct arena *arena, const struct named_region *region);

/* The index of the process's first op from that order on. */
size_t process_op_index(const struct trace_file *process, uint64_t order);
size_t named_region_op_count(const struct named_region *region);

/* The innermost region that holds the op with that order, or NULL. */
const struct named_region *named_region_around(const struct trace *trace, const struct trace_file *process,
                                               uint64_t order);

size_t trace_count_regions(const struct trace *trace, enum region_kind kind);
bool named_regions_share_ops(const struct named_region *a, const struct named_region *b);

/* Whether it holds nothing but its regions. */
bool trace_is_paused(const struct trace *trace);

enum excerpt_extra {
    WITH_EARLIER_INFLOWS = 1 << 0, /* also what had flowed in before the region, outside other tests */
    WITH_ANCESTORS = 1 << 1,       /* also the earlier ops that the region's descend from, as step 0 */
    ONLY_UNMARKED = 1 << 2,        /* of a whole trace, what lies in no region */
    ANY_ENDING = 1 << 3,           /* every process passes for one that ended well */
    WITHOUT_PAUSE = 1 << 4,        /* it passes for a trace that was never paused */
    WITH_EARLIER_DRAWS = 1 << 5    /* a draw descends from the one before it */
};

/* Of an excerpt's op. Any other is an earlier test's. */
enum {
    PART_OWN,
    PART_SETUP
};

/* A trace of one region, whose steps count from the region's start; with NULL, of the whole. It points into
 * `trace`, and is freed like it. */
__attribute__((returns_nonnull)) struct trace *
trace_excerpt(const struct trace *trace, const struct named_region *region, unsigned extras);

/* The earlier test of `trace` that a part stands for, or NULL. */
const struct named_region *named_region_of_part(const struct trace *trace, uint32_t part);
