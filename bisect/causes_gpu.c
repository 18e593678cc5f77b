/* Rules for an op that ran on a GPU, from the calls and kernels inside it and the streams around it. */
#include "bisect/inquiry.h"
#include "bisect/settings.h"
#include "trace/kernels.h"

#include <string.h>

static const struct op_info *info_of(const struct inquiry *inquiry, enum side side)
{
    return inquiry->events[side]->info;
}

static const char *value_of(const struct inquiry *inquiry, const struct child *child, const char *key)
{
    return setting_value(inquiry->arena, child->settings, key);
}

static void blame_child(struct inquiry *inquiry, enum side side, const struct child *child)
{
    struct op_ref *at =
        inquiry->origin->at.side == side ? &inquiry->origin->at : &inquiry->origin->counterpart;
    if (at->op && at->op->info == info_of(inquiry, side))
        at->child = main_child(at->op->info, child);
}

/* The nth child of one name in A is the nth of that name in B. */
static const struct child *counterpart_of(const struct inquiry *inquiry, const struct child *child)
{
    const struct op_info *b = info_of(inquiry, SIDE_B);
    int earlier = 0;
    for (const struct child *other = info_of(inquiry, SIDE_A)->children; other < child; other++)
        earlier += other->name == child->name;
    for (int i = 0; i < b->child_count; i++)
        if (b->children[i].name == child->name && earlier-- == 0)
            return &b->children[i];
    return NULL;
}

static bool setting_differs(struct inquiry *inquiry, const char *key, const char *label)
{
    const struct op_info *info = info_of(inquiry, SIDE_A);
    for (int i = 0; i < info->child_count; i++) {
        const struct child *a = &info->children[i], *b = counterpart_of(inquiry, a);
        const char *left = value_of(inquiry, a, key), *right = b ? value_of(inquiry, b, key) : NULL;
        if (!b || texts_equal(left, right))
            continue;
        add_evidence(inquiry, "the runs %s for %s: %s in A and %s in B", label,
                     describe_child(inquiry->arena, a), left ? left : "the default",
                     right ? right : "the default");
        blame_child(inquiry, SIDE_A, a);
        blame_child(inquiry, SIDE_B, b);
        return true;
    }
    return false;
}

static const struct child *lone_child(const struct inquiry *inquiry, enum side side)
{
    const struct op_info *own = info_of(inquiry, side), *other = info_of(inquiry, !side);
    const struct child *lone = NULL;
    for (int i = 0; i < own->child_count; i++) {
        bool shared = false;
        for (int j = 0; j < other->child_count; j++)
            shared |= other->children[j].name == own->children[i].name;
        if (!shared && !kernel_is_incidental(&own->children[i]))
            lone = &own->children[i];
    }
    return lone;
}

static bool kernels_differ(struct inquiry *inquiry)
{
    const struct child *a = lone_child(inquiry, SIDE_A), *b = lone_child(inquiry, SIDE_B);
    if (a && b)
        add_evidence(inquiry, "the runs picked different kernels: %s in A and %s in B",
                     describe_child(inquiry->arena, a), describe_child(inquiry->arena, b));
    else if (a || b)
        add_evidence(inquiry, "only run %s runs %s in it", side_name(a ? SIDE_A : SIDE_B),
                     describe_child(inquiry->arena, a ? a : b));
    if (a)
        blame_child(inquiry, SIDE_A, a);
    if (b)
        blame_child(inquiry, SIDE_B, b);
    return a || b;
}

static bool decide_setting_or(struct inquiry *inquiry, enum cause_kind cause, enum remedy remedy)
{
    return blame_setting(inquiry, cause) || decide_remedy(inquiry, cause, remedy);
}

bool rule_math_mode(struct inquiry *inquiry)
{
    return setting_differs(inquiry, "math", "use different math modes") &&
           decide_setting_or(inquiry, CAUSE_PRECISION, REMEDY_MATH_MODE);
}

/* The first child of either run that has `key`=1. */
static const struct child *marked_child(struct inquiry *inquiry, const char *key)
{
    for (int side = 0; side < SIDES; side++) {
        const struct op_info *info = info_of(inquiry, side);
        for (int i = 0; i < info->child_count; i++) {
            const char *value = value_of(inquiry, &info->children[i], key);
            if (texts_equal(value, "1")) {
                blame_child(inquiry, side, &info->children[i]);
                return &info->children[i];
            }
        }
    }
    return NULL;
}

/* cuBLAS picks a kernel by how much of a shared workspace is free at the time. */
static bool blame_shared_workspace(struct inquiry *inquiry)
{
    const struct child *child = marked_child(inquiry, "shared_workspace");
    if (!child)
        return false;
    add_evidence(inquiry, "%s ran on a handle whose workspace several streams share", child->name);
    return decide(
        inquiry, CAUSE_RACE,
        "set CUBLAS_WORKSPACE_CONFIG=:4096:8, or give each stream a handle or a workspace of its own");
}

bool rule_gpu_choice(struct inquiry *inquiry)
{
    if (!event_on_gpu(inquiry->events[SIDE_A]) || !event_on_gpu(inquiry->events[SIDE_B]))
        return false;
    bool collective = info_of(inquiry, SIDE_A)->kind == OP_COLLECTIVE;
    if (setting_differs(inquiry, "ranks", "use different numbers of ranks"))
        return decide(inquiry, CAUSE_WORLD_SIZE, "only the same number of ranks gives the same bits");
    bool asked = setting_differs(inquiry, "algorithm", "picked different algorithms");
    if (asked || kernels_differ(inquiry)) {
        if (collective)
            return decide_setting_or(inquiry, CAUSE_REDUCTION_ORDER, REMEDY_COLLECTIVE);
        if (blame_setting(inquiry, CAUSE_ALGORITHM_CHOICE) || blame_setting(inquiry, CAUSE_CODE_CHANGE) ||
            (!asked && blame_shared_workspace(inquiry)))
            return true;
        setting_differs(inquiry, "workspace", "have workspaces of different sizes");
        if (mode_value(inquiry->arena, info_of(inquiry, SIDE_A), "cudnn_benchmark"))
            add_evidence(inquiry, "cudnn.benchmark is on, so the choice depends on timings");
        return decide_remedy(inquiry, CAUSE_ALGORITHM_CHOICE, REMEDY_AUTOTUNING);
    }
    if (setting_differs(inquiry, "grid", "use different grids") ||
        setting_differs(inquiry, "block", "use blocks of different sizes")) {
        add_evidence(inquiry, "that splits a sum in another way");
        return decide_setting_or(inquiry, CAUSE_REDUCTION_ORDER,
                                 collective ? REMEDY_COLLECTIVE : REMEDY_GRID);
    }
    return false;
}

bool rule_gpu_race(struct inquiry *inquiry)
{
    const struct op_info *info = info_of(inquiry, SIDE_A);
    const struct child *child = marked_child(inquiry, "nondeterministic");
    if (child) {
        const char *algorithm = value_of(inquiry, child, "algorithm");
        add_evidence(inquiry, "%s ran with %s, which its library says is nondeterministic", child->name,
                     algorithm ? algorithm : "an algorithm");
        return decide_remedy(inquiry, CAUSE_RACE, REMEDY_RACY_ALGORITHM);
    }
    if ((child = marked_child(inquiry, "atomics"))) {
        add_evidence(inquiry, "%s was allowed to add with atomics, in order of arrival", child->name);
        return decide_remedy(inquiry, CAUSE_RACE, REMEDY_ATOMICS_MODE);
    }
    if (event_on_gpu(inquiry->events[SIDE_A]) && op_has_fact(info, FACT_RACY_ON_GPU | FACT_ALWAYS_RACY) &&
        !mode_value(inquiry->arena, info, "deterministic")) {
        add_evidence(inquiry, "on a GPU, this op is known to add with atomics, in order of arrival");
        return decide_remedy(inquiry, CAUSE_RACE,
                             op_has_fact(info, FACT_ALWAYS_RACY) ? REMEDY_OTHER_OP : REMEDY_GPU_RACE);
    }
    return blame_shared_workspace(inquiry);
}

static const char *verb(const struct operand *operand)
{
    return operand_written(operand) ? "writes" : "reads";
}

bool rule_missing_wait(struct inquiry *inquiry)
{
    for (int side = 0; side < SIDES; side++) {
        const struct event *event = inquiry->events[side];
        const struct rival *rival = event ? event->rival : NULL;
        const struct operand *own = inquiry->operands[side];
        if (!rival || (inquiry->origin->kind != ORIGIN_COMPUTED &&
                       (!own || own->storage != rival->operand->storage || !operand_written(rival->operand))))
            continue;
        const struct event *first = rival->event < event ? rival->event : event;
        const struct event *second = first == event ? rival->event : event;
        add_evidence(
            inquiry,
            "%s, on stream %u, %s memory that this op uses on stream %u, and neither waits for the other",
            name_event(inquiry, rival->event), rival->event->op->place->stream, verb(rival->operand),
            event->op->place->stream);
        if (rival->operand->form->flags & OPERAND_INFERRED)
            add_evidence(inquiry, "which part of an allocation a kernel uses is not known");
        return decide(inquiry, CAUSE_RACE,
                      arena_format(inquiry->arena, "make the stream of %s wait for %s: %s",
                                   name_event(inquiry, second), name_event(inquiry, first),
                                   remedy_text(&inquiry->origin->at, REMEDY_WAIT)));
    }
    return false;
}

bool rule_unwritten_output(struct inquiry *inquiry)
{
    if (!inquiry->claim->node->starts_unwritten)
        return false;
    add_evidence(inquiry,
                 "the kernel writes to an allocation that nothing had written, and that held other bytes "
                 "in each run; it reads them, or leaves some in place");
    return decide_remedy(inquiry, CAUSE_UNINITIALIZED, REMEDY_INITIALIZE);
}

bool rule_unlisted_gpu_race(struct inquiry *inquiry)
{
    const struct event *event = inquiry->events[SIDE_A];
    if (!event_on_gpu(event))
        return false;
    if (event->info->kind == OP_COLLECTIVE) {
        add_evidence(inquiry, "every rank gave the collective the same inputs in both runs, so it combined "
                              "them in another order");
        return decide_remedy(inquiry, CAUSE_REDUCTION_ORDER, REMEDY_COLLECTIVE);
    }
    add_evidence(inquiry,
                 "with the same inputs, kernels and recorded settings, the GPU gave two results, as it does "
                 "when floating-point atomics add in order of arrival");
    return decide_remedy(inquiry, CAUSE_RACE,
                         mode_value(inquiry->arena, event->info, "deterministic") ? REMEDY_OTHER_OP
                                                                                  : REMEDY_GPU_RACE);
}
