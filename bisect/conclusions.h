/* From the explored graph to the parts of a finding. */
#pragma once

#include "bisect/graph.h"

/* origins.c: ranks the claims that hold, and describes those that matter. */
void conclude_origins(struct finding *finding, struct graph *graph);

/* wording.c: fills the origin's inputs, output and distance. */
void describe_operands(struct arena *arena, const struct claim *claim, struct origin *origin);

/* subjects.c: after conclude_cause. */
void conclude_subject(struct arena *arena, struct graph *graph, const struct claim *claim,
                      struct origin *origin);

/* spread.c */
void conclude_spread(struct graph *graph, struct node *start, struct spread *spread);

/* Sets `previous` in the nodes that a difference at `start` reaches, up to `last_step`, to the parent that
 * brought the most of it; `start` is its own. The list, parents first, is the caller's to release with
 * unmark_descendants. */
struct descendants {
    struct node **items;
    size_t count, capacity;
};
struct descendants mark_descendants(struct graph *graph, struct node *start, uint32_t last_step);
void unmark_descendants(struct descendants *descendants);

/* sums.c */
void conclude_sharding(struct finding *finding, struct graph *graph, uint32_t step);

/* causes.c: fills the origin's cause, evidence and fix. */
void conclude_cause(struct finding *finding, struct graph *graph, const struct claim *claim,
                    struct origin *origin);

/* replays.c: after conclude_cause. */
void conclude_replay(struct finding *finding, struct graph *graph, const struct claim *claim,
                     struct origin *origin);

/* overview.c: after conclude_origins. */
void conclude_overview(struct finding *finding, struct graph *graph);

/* warnings.c */
void conclude_warnings(struct finding *finding, const struct run *run);

/* doubts.c: adds the reasons why agreeing ops would not make the runs identical. */
void doubt_traces(struct finding *finding, uint32_t steps);

/* cutoffs.c. Returns how many steps are to be compared at most. */
uint32_t doubt_cutoffs(struct finding *finding, uint32_t steps_wanted);

/* extents.c: finds what both traces hold, after doubt_cutoffs; false, with a reason, if that is nothing. */
bool extents_meet(struct finding *finding);

/* Takes back the causes that only a whole trace could show. */
void extents_qualify(struct finding *finding);

/* summaries.c: in place of aligning and exploring, for `--detail step`. */
void summaries_compare(struct finding *finding, const struct graph *graph);

bool doubt_comparable(struct finding *finding);
bool doubt_related(struct finding *finding, const struct graph *graph);
void doubt_coverage(struct finding *finding, struct graph *graph);
