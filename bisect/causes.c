/* Names the likely cause of an origin from the traces alone: the first rule that fits decides. */
#include "bisect/conclusions.h"
#include "bisect/inquiry.h"
#include "bisect/settings.h"
#include "trace/describe.h"
#include "trace/named_regions.h"
#include "util/text.h"

#include <string.h>

static cause_rule *const rules_for_computed[] = {
    rule_fused,
    rule_message,
    rule_uncovered,
    rule_amplified,
    rule_precision,
    rule_math_mode,
    rule_row_batch,
    rule_sample,
    rule_division,
    rule_devices,
    rule_kernel,
    rule_gpu_choice,
    rule_gpu_race,
    rule_missing_wait,
    rule_unwritten_output,
    rule_threads,
    rule_circumstances,
    rule_callback,
    rule_single_element,
    rule_unlisted_gpu_race,
    rule_unlisted_race,
    NULL,
};

static cause_rule *const rules_for_others[] = {
    rule_missing_wait,  rule_corruption,
    rule_uninitialized, rule_sample,
    rule_inherited,     rule_changed_draw,
    rule_generator,     rule_key,
    rule_row_input,     rule_rank_count,
    rule_state,         rule_precision,
    rule_devices,       rule_batch,
    rule_other_work,    rule_arrival_order,
    rule_region,        rule_recorded,
    rule_unseen_code,   rule_argument,
    rule_data,          NULL,
};

void add_evidence(struct inquiry *inquiry, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    const char *text = arena_vformat(inquiry->arena, format, arguments);
    va_end(arguments);
    LIST_ADD(inquiry->origin->evidence, text);
}

bool decide(struct inquiry *inquiry, enum cause_kind cause, const char *fix)
{
    inquiry->origin->cause = cause;
    inquiry->origin->fix = fix;
    return true;
}

bool decide_remedy(struct inquiry *inquiry, enum cause_kind cause, enum remedy remedy)
{
    return decide(inquiry, cause, remedy_text(&inquiry->origin->at, remedy));
}

bool blame_setting(struct inquiry *inquiry, enum cause_kind cause)
{
    enum {
        MOST_NAMED = 3
    };
    if (cause == CAUSE_CODE_CHANGE)
        return blame_code(inquiry);
    const struct setting_difference *first = NULL;
    for (size_t i = 0, named = 0; i < inquiry->settings.count && named < MOST_NAMED; i++) {
        const struct setting_difference *difference = &inquiry->settings.items[i];
        if (setting_rule(difference->key)->cause != cause)
            continue;
        first = first ? first : difference;
        add_evidence(inquiry, "%s", difference->text);
        named++;
    }
    if (!first)
        return false;
    if (setting_rule(first->key)->fix)
        return decide(inquiry, cause, setting_rule(first->key)->fix);
    if (starts_with(first->key, "env."))
        return decide(inquiry, cause,
                      arena_format(inquiry->arena, "set %s to the same value in both runs",
                                   first->key + strlen("env.")));
    return decide_remedy(inquiry, cause, cause == CAUSE_PRECISION ? REMEDY_PRECISION : REMEDY_THREADS);
}

bool note_commands(struct inquiry *inquiry)
{
    bool differ = !commands_equal(inquiry->finding);
    /* Those of pytest only pick the tests. */
    const struct named_region *region = inquiry->finding->traces[SIDE_A]->region;
    differ &= !region || region->kind != REGION_OF_TEST;
    if (differ)
        add_evidence(inquiry, "the runs had different command lines");
    return differ;
}

const char *name_event(const struct inquiry *inquiry, const struct event *event)
{
    return describe_op(inquiry->arena, event->op);
}

static bool same_thread_count(const struct inquiry *inquiry)
{
    const char *counts[SIDES] = {0};
    for (int side = 0; side < SIDES && inquiry->events[side]; side++)
        counts[side] = mode_value(inquiry->arena, inquiry->events[side]->info, "threads");
    return counts[SIDE_A] && counts[SIDE_B] && strcmp(counts[SIDE_A], counts[SIDE_B]) == 0;
}

/* Only an op that computes the difference narrows it down: a value that enters may have been made anywhere.
 */
static bool bears_on(const struct setting_difference *difference, const struct inquiry *inquiry)
{
    const struct event *at = inquiry->claim->at;
    enum scope scope = setting_rule(difference->key)->scope;
    if (scope == SCOPE_MPI)
        return at->message && inquiry->origin->kind == ORIGIN_COMPUTED;
    if (scope == SCOPE_ALL || inquiry->origin->kind != ORIGIN_COMPUTED)
        return true;
    /* A library has said what came of these variables. */
    if (event_is_host_call(at) && strstr(difference->key, "_NUM_THREADS") && same_thread_count(inquiry))
        return false;
    return event_on_gpu(at)
               ? scope == SCOPE_GPU || (scope == SCOPE_GPU_COLLECTIVES && at->info->kind == OP_COLLECTIVE)
               : scope == SCOPE_CPU;
}

void conclude_cause(struct finding *finding, struct graph *graph, const struct claim *claim,
                    struct origin *origin)
{
    struct inquiry inquiry = {&finding->arena, finding, graph, claim, origin};
    for (int side = 0; side < SIDES; side++) {
        inquiry.events[side] = node_event(claim->node, side);
        inquiry.operands[side] = claim->aspect.operands[side];
    }
    if (!node_is_lone(claim->node))
        settings_compare_modes(inquiry.arena, inquiry.events[SIDE_A]->info, inquiry.events[SIDE_B]->info,
                               &inquiry.settings);
    for (size_t i = 0; i < finding->differences.count; i++)
        if (bears_on(&finding->differences.items[i], &inquiry))
            LIST_ADD(inquiry.settings, finding->differences.items[i]);

    narrow_regions(&inquiry);
    cause_rule *const *rule = origin->kind == ORIGIN_COMPUTED ? rules_for_computed : rules_for_others;
    while (*rule && !(*rule)(&inquiry))
        rule++;
    if (!*rule) {
        add_evidence(&inquiry, "the op had the same inputs, and no recorded setting differs");
        decide(&inquiry, CAUSE_UNKNOWN,
               "trace each command once more: if a run disagrees with itself here, the op races or has "
               "hidden state; "
               "if not, look for what else differs between them, such as a library or the hardware");
    }
    blame_inflows(&inquiry);
    if (op_has_fact(claim->at->info, FACT_OPAQUE) && !origin->fused.narrowed)
        origin->fix =
            arena_format(inquiry.arena, "%s; %s", origin->fix, remedy_text(&origin->at, REMEDY_UNCOMPILE));
    note_interval(&inquiry);
    free(inquiry.settings.items);
}
