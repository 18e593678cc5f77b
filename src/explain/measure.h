/* Compares an origin's tensor in the two runs, element by element, and with a more exact result. */
#pragma once

#include "explain/capture.h"
#include "explain/lab.h"

/* recapture.c: reruns each side with capture, and fills the origin's measurement. Returns whether `pair` then
 * holds the origin's own op. */
bool measure_origin(struct study *study, struct captured_pair *pair);

/* measure.c: the same for each origin that the traces hold captures of, with no rerun. */
void measure_finding(struct finding *finding);

/* Whether both traces hold the captures that a subject needs. */
bool subject_is_captured(const struct finding *finding, const struct subject *subject);

/* Of an origin of `finding`. Without success, the measurement has only an obstacle. */
bool measure_subject(struct arena *arena, const struct finding *finding, const struct origin *origin,
                     struct measurement *measurement, struct captured_pair *pair);

/* joining.c: gives the pair its values, from its pieces. `how` gets a clause, if they are not simply two
 * tensors. */
bool join_pieces(struct arena *arena, const struct subject *subject, struct captured_pair *pair,
                 const char **how, struct error *error);

/* elements.c */
void compare_elements(struct arena *arena, const struct captured_pair *pair, struct measurement *measurement);

/* How many numbers make up an element: two if it is complex. */
int dtype_parts(enum dtype dtype);

/* The `index`th number, counting a complex element as two. */
double number_at(enum dtype dtype, const void *values, uint64_t index);
bool elements_differ(const struct captured_pair *pair, uint64_t index);

/* selectors.c: the --capture that gets a side's part of a subject again. `wide` takes in other calls of the
 * same op too, as many as fit in the size, for an origin that may move. */
const char *subject_selector(struct arena *arena, const struct trace *trace, const struct subject *subject,
                             enum side side, bool wide, uint64_t size);

/* Whether reruns may have the origin at another call of its op. */
bool origin_may_move(const struct origin *origin);

/* plan.c: fills the finding's plan. */
void plan_captures(struct finding *finding, uint64_t size);

/* An exact result of the pair's op, for each of its numbers. */
struct reference {
    const char *name;
    uint64_t terms; /* in the longest sum; 0 if unknown */
    bool has_sizes;
    uint64_t most_elements; /* that are worth working out; 0 for all */
    /* `size` is the sum of the absolute values of the number's terms, if the reference has those. */
    long double (*at)(const void *context, uint64_t index, long double *size);
    const void *context;
};

/* rounding.c: says which run is nearer, and whether rounding explains the gap. */
void rounding_judge(struct measurement *measurement, const struct captured_pair *pair,
                    const struct reference *reference);

/* The same for .npy files of float64 (complex128 for `values` of a complex op) with pair->count elements.
 * `sizes` may be NULL. */
bool rounding_judge_files(struct measurement *measurement, const struct captured_pair *pair,
                          const char *values, const char *sizes, uint64_t terms, struct error *error);

/* references.c: the same, if the op is a routine of BLAS or a sum of MPI's that is worked out here. */
void rounding_judge_library(struct arena *arena, struct measurement *measurement,
                            const struct captured_pair *pair);
