/* What a comparison of two traces found. It points into the traces, and must not outlive them. */
#pragma once

#include "bisect/experiments.h"
#include "bisect/overview.h"
#include "trace/coverage.h"

#include <string.h>

enum side {
    SIDE_A,
    SIDE_B,
    SIDES
};

enum verdict {
    VERDICT_IDENTICAL,
    VERDICT_DIVERGED,
    VERDICT_INCONCLUSIVE
};

enum origin_kind {
    ORIGIN_COMPUTED, /* its inputs agree and its outputs do not */
    ORIGIN_ENTERED,  /* it reads a differing value that no recorded op wrote */
    ORIGIN_STRUCTURE /* the runs do different work */
};

/* How far a difference gets; each matters more than the one before. */
enum reach {
    REACH_NONE,   /* overwritten unread, or absorbed at once */
    REACH_FADES,  /* read by ops whose outputs agree */
    REACH_UNUSED, /* left in a tensor that no op reads */
    REACH_LOGGED, /* handed to the program during training */
    REACH_RESULT,
    REACH_WEIGHTS
};

#define CAUSES(X)                                 \
    X(CAUSE_UNKNOWN, "unknown")                   \
    X(CAUSE_RACE, "race")                         \
    X(CAUSE_REDUCTION_ORDER, "reduction-order")   \
    X(CAUSE_ALGORITHM_CHOICE, "algorithm-choice") \
    X(CAUSE_PRECISION, "precision")               \
    X(CAUSE_BATCH_SHAPE, "batch-shape")           \
    X(CAUSE_WORLD_SIZE, "world-size")             \
    X(CAUSE_RNG, "rng")                           \
    X(CAUSE_INPUT_DATA, "input-data")             \
    X(CAUSE_OP_ORDER, "op-order")                 \
    X(CAUSE_STATE, "state")                       \
    X(CAUSE_CODE_CHANGE, "code-change")           \
    X(CAUSE_UNINITIALIZED, "uninitialized")       \
    X(CAUSE_CORRUPTION, "corruption")

enum cause_kind {
#define X(constant, name) constant,
    CAUSES(X)
#undef X
};

/* One op of one run; `op` is NULL where there is none. */
struct op_ref {
    const struct traced_op *op;
    const struct trace_file *process;
    const char *layer; /* NULL if unknown */
    uint32_t step;
    enum side side;
    const struct child *child;    /* the kernel or call inside it to name, or NULL */
    const struct call_site *site; /* of that kernel, if it has one of its own; see ref_site */
};

static inline const struct call_site *ref_site(const struct op_ref *at)
{
    return at->site ? at->site : at->op->info->site;
}

/* Distances are relative, estimated from sketches, and negative where unknown. */
#define NO_DISTANCE (-1.0)

struct growth {
    struct op_ref at;
    const struct form *form;
    double distance;
    double absolute; /* the root mean square difference of an element */
};

struct spread {
    enum reach reach;
    int64_t weights_step, loss_step; /* the first in which they differ; -1 if none */
    int64_t last_loss_step;
    double last_loss[SIDES];
    bool may_go_further;         /* in ops that a filter left out */
    LIST(struct growth) path;    /* op by op, from the origin to the last thing that it changes */
    LIST(struct growth) by_step; /* the weight that is furthest apart after each step */
    size_t path_length;          /* in full: `path` lacks the middle of a long one */
    struct growth amplifier; /* the op whose output is further apart than its inputs by the largest factor */
    double amplification;
    bool
        amplifies_values; /* no op enlarges the relative difference; the factor is that of the absolute one */
    bool from_reruns, cut_short; /* its sizes are; and those stopped before the traces did */
};

/* What replays of a compiled function suggest: inferred, since they are not the code that ran. */
struct inside {
    enum {
        INSIDE_UNKNOWN,
        INSIDE_UNREPLAYED,
        INSIDE_AGREES,
        INSIDE_COMPUTED,
        INSIDE_ENTERED,
        INSIDE_OTHER_OPS
    } outcome;
    struct op_ref at;
    const char *obstacle;
    size_t further;  /* later ops with equal inputs and other outputs */
    bool reproduces; /* the two replays return different values */
    bool exact;      /* each returns what its real call did */
};

/* What was found inside a compiled region, from the kernels that were recorded there. */
struct fused {
    bool narrowed;
    const char *kernel; /* generated, or the op that the generated code calls; NULL if unknown */
    bool inferred;      /* from its name: what it reads and writes was not recorded */
    /* The ops by which the other run makes the differing value of values that both runs have. */
    LIST(struct op_ref) ops;
    /* Buffers that the kernel reads, and that the other run has nothing to compare with. */
    size_t uncompared;
    const char *earlier; /* the kernel that wrote the first of those, if it is in the same region */
};

#define ENTRY_KINDS(X)                      \
    X(ENTRY_UNSEEDED, "unseeded-generator") \
    X(ENTRY_SEED, "seed")                   \
    X(ENTRY_ENTROPY, "entropy")             \
    X(ENTRY_LISTING_ORDER, "listing-order") \
    X(ENTRY_LISTING_NAMES, "listing-names") \
    X(ENTRY_FILE_CONTENTS, "file-contents") \
    X(ENTRY_FILE_TIME, "file-time")         \
    X(ENTRY_FILE_ORDER, "file-order")       \
    X(ENTRY_OTHER_FILE, "other-file")       \
    X(ENTRY_SET_ORDER, "set-order")

enum entry_kind {
#define X(constant, name) constant,
    ENTRY_KINDS(X)
#undef X
};

/* A call that may have let a differing value in. */
struct entry {
    enum entry_kind kind;
    const struct inflow *inflows[SIDES]; /* never NULL; the same one if only one run's is known */
    const struct trace_file *process;
    bool elsewhere; /* in another process than the origin */
    int score;
    const char *text;
};

struct origin {
    enum origin_kind kind;
    struct op_ref at, counterpart;
    bool in_one_run; /* only the run of `at` has the op */
    bool crossed;    /* it is blamed on files that the other run left */
    bool inherited;  /* it may come from a part of the runs that was not recorded */
    bool split;      /* its output is a partial sum in one run */
    bool in_helper;  /* a process that does not train, such as a loader's worker; the step is where its value
                            arrives */
    size_t agreeing_before;      /* ops of the same run */
    size_t recurrences;          /* further origins at the same op of the program */
    const char *inputs, *output; /* how they compare, in words; may be NULL */
    /* For an array that the program recorded: the point before the difference arose, and both in words. */
    struct op_ref last_agreed;
    const char *interval;
    double distance;
    uint64_t element,
        element_distance; /* see digest_locate; the distance is 0 unless one element alone differs */
    struct spread spread;
    struct inside inside;
    struct fused fused;
    enum cause_kind cause;
    LIST(const char *) evidence;
    LIST(struct entry) entries; /* the likeliest first */
    const char *fix;
    const char *window; /* for digests of steps, the options of traces that would show the op */
    struct subject subject;
    const char *region;  /* its name, if it is another than the finding's */
    const char *culprit; /* an earlier test that brought it about, or NULL */
    bool of_outcome;     /* no op differs, but one run failed: `at` is no recorded op */
    struct measurement measurement;
    struct solo solo;
    struct proof proof;
};

/* A sum that one run computes in more parts than the other. */
struct split_sum {
    struct op_ref computed, combined;
    const struct form *form;
    const char *weight; /* the name of the one that it updates, if known */
    struct op_ref update;
    uint32_t parts[SIDES];
    double distance; /* once combined */
};

/* How two runs that divide the work differently compare in the step of the first origin. */
struct sharding {
    bool present;
    const char *description; /* "1 rank against 2" */
    uint32_t step;
    size_t
        numbers; /* that the program takes from each piece, such as its loss, and that cannot be compared */
    size_t equal, incomparable;    /* outputs of ops */
    LIST(struct op_ref) equal_ops; /* the first of them */
    struct op_ref last_equal;
    LIST(struct split_sum) sums;
};

struct setting_difference {
    const char *key;
    const char *values[SIDES]; /* NULL if unset */
    const char *text;
};

struct setting_differences {
    struct setting_difference *items;
    size_t count, capacity;
};

/* Something wrong within one run, whatever the verdict. */
struct warning {
    enum warning_kind {
        WARNING_REPLICAS,
        WARNING_SET_ASIDE, /* calls that differ, and were not compared */
        WARNING_NOT_FINITE
    } kind;
    struct op_ref at;
    const char *text;
};

struct findings {
    struct finding **items;
    size_t count, capacity;
};

/* What a comparison of named regions adds; see by_name.h. */
struct by_name {
    struct trace *excerpts[SIDES];             /* which the finding owns, or NULL */
    const struct named_region *regions[SIDES]; /* those of the first origin, or NULL */
    bool one_failed;                           /* a run or a test failed, so a rerun may fail too */
    struct findings others;                    /* of other regions, whose first origins this one has taken */
    bool all;                                  /* the rest is set only if all regions were paired by name */
    bool of_tests, paused, with_rest;          /* the last: what lies in no region was compared too */
    size_t pairs, diverged, without_ops, only[SIDES];
};

/* What a comparison in windows adds; see windows.h. */
struct streaming {
    bool used;
    uint32_t first_step, end_step; /* those whose origins the finding has */
    uint32_t unpaired_from;        /* the step from which differing ops were not paired, or 0 */
    bool unpaired_rest;            /* the last ops of a run without steps, or of helpers, were not paired */
    bool outranks;                 /* an origin of an earlier window, which did not get as far there */
    uint32_t outranked_step;
};

struct finding {
    struct arena arena;
    const struct trace *traces[SIDES];
    struct coverage coverage[SIDES];
    struct extent extent; /* that both traces have */
    const char *digested; /* with --detail step: "the loss and the weights" */
    double tolerance;     /* 0 for none */
    enum verdict verdict;
    size_t ops[SIDES], unmatched[SIDES];
    struct op_ref last_unmatched;
    size_t regions_compared[SIDES]; /* compiled, and compared with what the other run does op by op */
    size_t matched, agreeing;       /* ops of run A */
    uint32_t steps;                 /* compared */
    uint32_t step_limit;            /* past which nothing was to be compared, or UINT32_MAX */
    uint32_t finished_steps;        /* by both runs, on every rank */
    bool cut_off;                   /* the traces lack nothing but their ends */
    bool stopped_early;             /* by --steps */
    bool has_framework_ops;         /* and not only calls of libraries on the host */
    double largest_distance;        /* among the differences within the tolerance */
    LIST(const char *) reasons;     /* why the runs cannot be called identical, whatever their ops say */
    LIST(struct origin) origins;
    size_t origins_left_out;
    struct sharding sharding;
    struct by_name by_name;
    struct streaming streaming;
    const char *commands[SIDES];
    struct setting_differences differences;
    LIST(struct warning) warnings;
    struct overview overview; /* empty unless it was asked for */
    struct explanation explanation;
    struct plan plan;
};

static inline const char *side_name(enum side side)
{
    return side == SIDE_A ? "A" : "B";
}

static inline bool commands_equal(const struct finding *finding)
{
    return strcmp(finding->commands[SIDE_A], finding->commands[SIDE_B]) == 0;
}

static inline bool finding_has_steps(const struct finding *finding)
{
    return finding->coverage[SIDE_A].steps > 0 || finding->coverage[SIDE_B].steps > 0;
}

static inline bool finding_has_sketches(const struct finding *finding)
{
    return finding->traces[SIDE_A]->has_sketches && finding->traces[SIDE_B]->has_sketches;
}

const char *verdict_name(enum verdict verdict);
const char *origin_kind_name(enum origin_kind kind);
const char *reach_name(enum reach reach);
const char *cause_name(enum cause_kind cause);
const char *entry_kind_name(enum entry_kind kind);
struct origin origin_without_lists(struct origin origin);
void origin_free(struct origin *origin);
void finding_free(struct finding *finding);

/* Adds a reason why the runs cannot be called identical. */
__attribute__((format(printf, 2, 3))) void finding_doubt(struct finding *finding, const char *format, ...);
/* extents.c: the step at which one of the runs resumed from the other, or NULL. */
const char *finding_resumed(const struct finding *finding, enum side *side);
