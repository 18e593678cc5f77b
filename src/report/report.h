/* Shows a finding, to people and to programs. */
#pragma once

#include "bisect/finding.h"

struct json_t;

/* What `check` adds to a comparison. */
struct check_summary {
    long runs;
    const char *directory; /* where the traces were kept; NULL if they were not */
};

/* `check` is NULL for `diff`. */
void report_print_text(const struct finding *finding, const struct check_summary *check);
void report_print_json(const struct finding *finding, const struct check_summary *check);

/* report_origin.c */
void print_origin(struct arena *arena, const struct finding *finding, const struct origin *origin);
void print_cause(struct arena *arena, const struct origin *origin, bool with_fix);

/* report_spread.c: rows of the text report. */
void print_spread(struct arena *arena, const struct origin *origin);
void print_sharding(struct arena *arena, const struct finding *finding);

/* report_fused.c: rows about compiled regions. The second returns whether there was one to print. */
void print_fused(struct arena *arena, const struct origin *origin);
bool print_regions_compared(struct arena *arena, const struct finding *finding);

/* report_regions.c: "The runs", or what was compared in their place; and the rows for named regions. */
const char *describe_compared(const struct finding *finding);
void print_named_regions(struct arena *arena, const struct finding *finding);
void print_pairing(struct arena *arena, const struct finding *finding);
void json_add_regions(struct arena *arena, struct json_t *report, const struct finding *finding);

/* report_proof.c */
const char *confidence_name(const struct origin *origin);
void print_proof(struct arena *arena, const struct origin *origin);
void print_changes(struct arena *arena, const struct explanation *explanation);
struct json_t *json_fix(const struct origin *origin);
struct json_t *json_deciding_settings(const struct proof *proof);
struct json_t *json_explanation(const struct explanation *explanation);

/* report_extent.c. The first gives NULL for whole traces. */
const char *describe_recorded(struct arena *arena, const struct finding *finding);
void print_recorded(struct arena *arena, const struct finding *finding);
struct json_t *json_extent(const struct extent *extent);
struct json_t *json_resumed(const struct finding *finding);

/* report_files.c */
void print_first_words(const struct finding *finding);
void print_files(struct arena *arena, const struct explanation *explanation);
struct json_t *json_files(const struct explanation *explanation);

/* report_replay.c: for an outcome other than INSIDE_UNKNOWN. */
const char *describe_replay(struct arena *arena, const struct inside *inside);

/* report_solo.c */
void print_solo(struct arena *arena, const struct solo *solo);
void json_add_solo(struct json_t *place, const struct solo *solo);

/* "Conv2D in net/conv, backward, at train.py:12" */
const char *describe_place(struct arena *arena, const struct op_ref *at);

/* source.c: the text of a line, if the working directory has the very file that the process ran; else NULL.
 */
const char *source_line(struct arena *arena, const struct trace_file *process, const struct frame *frame);

/* Whether the frame is of compiled code whose debug information names a file that is not there. */
bool source_was_built_elsewhere(struct arena *arena, const struct trace_file *process,
                                const struct frame *frame);
