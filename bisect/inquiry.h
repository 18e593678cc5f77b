/* What the rules for causes share. Each rule returns whether the evidence fits it, and if so fills in the
 * origin. */
#pragma once

#include "bisect/facts.h"
#include "bisect/graph.h"

struct inquiry {
    struct arena *arena;
    const struct finding *finding;
    struct graph *graph;
    const struct claim *claim;
    struct origin *origin;
    const struct event *events[SIDES];     /* of the claim's node; one may be NULL */
    const struct operand *operands[SIDES]; /* that the claim is about; may be NULL */
    struct setting_differences settings;   /* of the ops' modes, then of the runs */
};

typedef bool cause_rule(struct inquiry *inquiry);

__attribute__((format(printf, 2, 3))) void add_evidence(struct inquiry *inquiry, const char *format, ...);

/* Both return true. */
bool decide(struct inquiry *inquiry, enum cause_kind cause, const char *fix);
bool decide_remedy(struct inquiry *inquiry, enum cause_kind cause, enum remedy remedy);

/* Decides for `cause` if a setting that leads to it differs. */
bool blame_setting(struct inquiry *inquiry, enum cause_kind cause);

/* Says so if the runs had different command lines. */
bool note_commands(struct inquiry *inquiry);

/* "aten::mm at train.py:31" */
const char *name_event(const struct inquiry *inquiry, const struct event *event);

/* causes_computed.c: the op's inputs agree. */
cause_rule rule_uncovered, rule_amplified, rule_precision, rule_division, rule_kernel, rule_threads,
    rule_circumstances, rule_single_element, rule_unlisted_race;

/* causes_rows.c: one for each kind. */
cause_rule rule_row_batch, rule_row_input;

/* causes_gpu.c: the same, but for rule_missing_wait, which serves both kinds. */
cause_rule rule_math_mode, rule_gpu_choice, rule_gpu_race, rule_missing_wait, rule_unwritten_output,
    rule_unlisted_gpu_race;

/* causes_messages.c */
cause_rule rule_message, rule_rank_count, rule_arrival_order;

/* causes_regions.c */
cause_rule rule_region;

/* entries.c: fills in the origin's entries, without their texts. */
void entries_find(struct inquiry *inquiry);

/* causes_inflows.c: once a rule has decided, names the call that let the difference in, if one did. */
void blame_inflows(struct inquiry *inquiry);

/* What is left to look for in a Python program if none did; NULL if its generators were not watched. */
const char *unwatched_suspects(const struct inquiry *inquiry);

/* causes_inherited.c */
cause_rule rule_inherited;

/* samples.c */
cause_rule rule_sample;

/* causes_host.c */
cause_rule rule_unseen_code;

/* causes_recorded.c: for an array that the program recorded. note_interval fills the origin's `interval`. */
cause_rule rule_recorded;
void note_interval(struct inquiry *inquiry);

/* causes_fusion.c. narrow_regions is for a pair of compiled regions, before the rules. */
cause_rule rule_fused;
void narrow_regions(struct inquiry *inquiry);

/* causes_changes.c: the first is blame_setting for a change of code. */
cause_rule blame_code, blame_commit, rule_changed_draw;

/* causes_compiled.c */
cause_rule rule_key, rule_devices, rule_callback;

/* causes_entered.c: they do not, or the runs do different work. */
cause_rule rule_corruption, rule_uninitialized, rule_generator, rule_state, rule_other_work, rule_batch,
    rule_argument, rule_data;
