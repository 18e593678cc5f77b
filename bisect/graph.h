/* The graph of differences. A node is the same op in both runs, and its parents are the nodes that wrote its
 * differing inputs. A claim says that a difference begins at a node; those that hold and matter become
 * origins. */
#pragma once

#include "bisect/run.h"

#define NO_STEP UINT32_MAX

enum relation {
    RELATION_EQUAL, /* or within the tolerance */
    RELATION_DIFFERENT,
    RELATION_UNKNOWN, /* not hashed */
    RELATION_SCALED,  /* within the tolerance once a factor is divided out */
    RELATION_PARTIAL, /* each piece holds its own part of a sum */
    RELATION_OPAQUE,  /* divided among the pieces in a way that cannot be compared */
    RELATION_COUNT
};

/* One operand of a node, compared. */
struct aspect {
    const struct operand *operands[SIDES]; /* of each side's first piece; one may be NULL */
    enum relation relation;
    bool sharded;
    bool reordered;       /* equal, but with the pieces' rows in another order */
    bool repeated;        /* one run gives every piece the same rows */
    uint64_t rows[SIDES]; /* in all pieces together, if they are rows of one length */
    bool noise;           /* equal only in that both are too small to tell from rounding error */
    double distance;
    double scale; /* of B against A, if it is not 1 */
};

struct aspects {
    struct aspect *items;
    size_t count, capacity;
};

enum clue {
    CLUE_OUTPUT,  /* the output differs, and nothing else */
    CLUE_UNSEEN,  /* the difference shows right after an op whose output was not hashed */
    CLUE_FOREIGN, /* the input came from outside the recorded ops */
    CLUE_ARGUMENT,
    CLUE_PLACEMENT, /* the op reads another part of an equal tensor */
    CLUE_REWRITTEN, /* the input changed after its last recorded write, in both runs */
    CLUE_CORRUPTED, /* the same, in one run */
    CLUE_UNWRITTEN,
    CLUE_SEED,
    CLUE_RESEEDED, /* the same seed, but no common history */
    CLUE_EXTRA_DRAW,
    CLUE_OTHER_WORK, /* the input was made by different ops */
    CLUE_OTHER_END,  /* one run goes on, or ends with other work */
    CLUE_SPLIT,      /* the op computes partial sums */
    CLUE_UNREDUCED,  /* the op takes a partial sum for the whole */
    CLUE_SCALED,
    CLUE_FUSED /* a compiled region makes a value that the other run's ops do not */
};

/* What must be true of the parents that a claim names for it to stand. */
enum condition {
    HOLDS_ALWAYS,
    HOLDS_UNLESS_REAL,   /* none of them is known to differ */
    HOLDS_UNLESS_CLAIMED /* no claim holds at or above any of them */
};

struct claim {
    struct node *node;
    enum clue clue;
    enum condition condition;
    size_t first_edge, end_edge;
    struct aspect aspect;
    const struct event *at;             /* the op to name */
    const struct event *writers[SIDES]; /* of the input, or the ops that only one run has */
    bool holds;
};

struct node {
    struct event *
        *pieces[SIDES]; /* by rank, replica and order; none on one side for an op that only one run has */
    uint32_t piece_count[SIDES];
    uint32_t batches[SIDES]; /* pieces for each rank or replica */
    bool inputs_only;        /* a collective, as its peers see it */
    bool across_lanes;       /* its pieces are on different ranks or replicas */
    enum {
        NODE_NEW,
        NODE_OPEN,
        NODE_DONE
    } state;
    size_t first_edge, end_edge, first_claim, end_claim;
    struct aspect input, output; /* those that differ most */
    const struct operand *loss[SIDES];
    bool absorbs;          /* its outputs agree, though its inputs do not */
    bool real;             /* a comparable value differs here or above */
    bool claimed;          /* a claim holds here or above */
    bool explained;        /* the same, leaving out factors that have changed nothing yet */
    bool per_piece_result; /* it hands over values that cannot be compared, which differ if anything above
                              does */
    bool unjudged;         /* it makes a result that could not be compared */
    bool uses_factor; /* a factor between the runs gets into an update or a non-linear op, here or below */
    bool corrupted; /* it reads a tensor that changed in memory, and is its first reader whatever it makes of
                           it */
    bool starts_unwritten; /* a kernel changes an allocation that nothing had written, and that differed */
    enum reach sink, reach;
    uint32_t first_step;             /* the earliest of training that it reaches, or NO_STEP */
    struct node *earlier_difference; /* the last in its process, if the run has host calls */
    size_t index;                    /* in the graph's order */
    struct node *previous;           /* scratch, for walks */
};

enum export_class {
    EXPORT_INTEGERS, /* indices and conditions */
    EXPORT_FLOATS,
    EXPORT_SEEDS, /* drawn by a library for its generators and workers */
    EXPORT_CLASSES
};

struct graph {
    struct arena *arena;
    struct run runs[SIDES];
    double tolerance;
    double noise_floor; /* a gradient with a smaller norm is all rounding error */
    bool may_be_noise;  /* the operands being compared are gradients, or made from them */
    bool merged;        /* the runs have different numbers of ranks or replicas */
    bool split;         /* they divide some work differently, by ranks, replicas or batches */
    bool has_sample;    /* one run computes alone some rows of the other's batch */
    bool sources_differ, libraries_differ;
    bool sketched;   /* both traces are */
    bool incomplete; /* a trace lacks ops that its run had */
    double largest_tolerated;

    struct window *window; /* NULL unless the runs are parts of longer ones */
    struct fusion *fusion; /* NULL unless a compiled region has been looked into */
    struct map nodes;
    size_t guessed_pairs;
    struct event *first_difference; /* in run A, if the nodes have their earlier differences */
    struct map first_readers;       /* of each differing tensor that no op explains */
    struct map exports;             /* by rank and class: the first export whose value differs */
    LIST(struct node *) groups;
    LIST(struct node *) order; /* parents first */
    LIST(struct node *) edges;
    LIST(struct claim) claims;
    struct aspects aspects; /* scratch */
};

static inline bool node_is_pair(const struct node *node)
{
    return node->piece_count[SIDE_A] == 1 && node->piece_count[SIDE_B] == 1;
}

static inline bool node_is_lone(const struct node *node)
{
    return node->piece_count[SIDE_A] == 0 || node->piece_count[SIDE_B] == 0;
}

static inline struct event *node_event(const struct node *node, enum side side)
{
    return node->piece_count[side] ? node->pieces[side][0] : NULL;
}

/* Whether an op has been found to agree with its counterparts, once the graph is explored. */
static inline bool event_agrees(const struct event *event)
{
    const struct node *group = event->group;
    return event->agrees ||
           (group && group->output.relation == RELATION_EQUAL && group->input.relation == RELATION_EQUAL);
}

/* Run A's op, unless only B has one. */
static inline struct event *node_any_event(const struct node *node)
{
    return node->pieces[node->piece_count[SIDE_A] ? SIDE_A : SIDE_B][0];
}

static inline const struct operand *aspect_operand(const struct aspect *aspect)
{
    return aspect->operands[aspect->operands[SIDE_A] ? SIDE_A : SIDE_B];
}

/* The operand of another piece that stands where `operand` does in the first. */
static inline const struct operand *piece_operand(const struct node *node, enum side side, uint32_t piece,
                                                  const struct operand *operand)
{
    return node->pieces[side][piece]->op->operands + (operand - node->pieces[side][0]->op->operands);
}

/* graph.c. One of the two events may be NULL. */
struct node *graph_node(struct graph *graph, struct event *a, struct event *b, bool inputs_only);

/* The node of an op as aligned, or of that op alone; NULL if it agrees with its partner. */
struct node *graph_node_of(struct graph *graph, struct event *event);

/* Both apply to the node being examined. A claim's parents are those added since `first_edge`. */
void graph_add_parent(struct graph *graph, struct node *parent);
void graph_add_claim(struct graph *graph, struct claim claim);

/* Examines a node and all above it, and settles their claims. */
void graph_explore(struct graph *graph, struct node *node);
void graph_spread_reach(struct graph *graph);
void graph_free(struct graph *graph);

/* align.c, shards.c */
void align_pairs(struct graph *graph);
void align_shards(struct graph *graph);

/* "1 rank against 2", for a graph that is split. */
const char *describe_division(struct arena *arena, const struct graph *graph);

/* compare.c: fills graph->aspects, inputs first. */
void compare_node(struct graph *graph, const struct node *node);
struct aspect compare_operands(struct graph *graph, const struct operand *a, const struct operand *b);
void compare_sketches(struct graph *graph, struct aspect *aspect, const struct sketch sketches[SIDES],
                      enum sketch_match match);

/* compare_pieces.c */
struct aspect compare_pieces(struct graph *graph, const struct node *node, const struct operand *a,
                             const struct operand *b);

/* examine.c: gives a node its parents, its claims and its own reach. */
void examine_node(struct graph *graph, struct node *node);

/* inputs.c: adds the parents and claims for one input that is not equal. May find that it is, after all. */
void follow_input(struct graph *graph, struct node *node, struct aspect *input);

/* Whether a read has not the digest that the same elements were written with; false if that cannot be told.
 */
bool seen_to_change(const struct event *event, const struct operand *read);

/* A claim about something that the program chose, perhaps from a differing value that it was handed. */
void claim_after_export(struct graph *graph, struct claim claim, enum export_class class);
uint64_t export_key(const struct event *event, enum export_class class);

/* host_calls.c: sets the nodes' earlier differences; and is follow_input for a host call's input that
 * differs. */
void host_calls_link(struct graph *graph);
void follow_host_input(struct graph *graph, struct claim claim);

/* generators.c */
void follow_generator(struct graph *graph, struct node *node, const struct aspect *input);

/* writers.c: makes every writer of a read a parent. */
void follow_sources(struct graph *graph, const struct event *event, const struct operand *read);

/* The node for two ops that wrote the same input, if they are the same op of the program. */
struct node *pair_writers(struct graph *graph, struct event *a, struct event *b);

/* seeds.c: explores from every place where the runs are seen to differ. */
void explore_differences(struct graph *graph);

/* endings.c */
void explore_endings(struct graph *graph);
