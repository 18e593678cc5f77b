/* Rules for an op whose inputs agree and whose outputs do not. */
#include "bisect/inquiry.h"
#include "bisect/settings.h"
#include "trace/describe.h"

#include <string.h>

enum {
    /* How many times a dtype's precision a long sum may be off by. */
    ROUNDINGS = 20,
    LONGEST_DETOUR = 16,
    /* How far a sum of many atomic additions may stray. */
    ULPS_OF_ATOMICS = 1024
};

static long threads_of(const struct inquiry *inquiry, enum side side)
{
    const char *threads = mode_value(inquiry->arena, inquiry->events[side]->info, "threads");
    return threads ? strtol(threads, NULL, 10) : 1;
}

bool rule_uncovered(struct inquiry *inquiry)
{
    const struct op_info *info = inquiry->claim->at->info;
    if (inquiry->claim->clue != CLUE_UNSEEN || info->kind == OP_COLLECTIVE)
        return false;
    add_evidence(inquiry, "the op has %s; the difference shows in what is computed from it",
                 info->gap ? info->gap : "an output that was not hashed");
    return decide(inquiry, CAUSE_UNKNOWN,
                  op_is_native(inquiry->claim->at->op)
                      ? "copy what it reads and writes to the host, before and after it, and trace again to "
                        "see whether it is to blame"
                      : "trace the program with ordinary tensors here, to see whether this op is to blame");
}

static const struct form *float_output(const struct event *event)
{
    FOR_OPERANDS (operand, event)
        if (operand_written(operand) && operand->form->role == ROLE_TENSOR &&
            dtype_is_float(operand->form->dtype))
            return operand->form;
    return NULL;
}

/* A tensor that one run rounds on the way, as when gradients are compressed for a collective. */
static bool passes_through_narrower_type(struct inquiry *inquiry, enum side side)
{
    const struct operand *read = inquiry->operands[side];
    const struct event *event = inquiry->events[side];
    for (int length = 0; read && length < LONGEST_DETOUR; length++) {
        const struct use *use = event_use(event, read);
        if (use->source_count == 0)
            return false;
        const struct form *form = last_source(use)->written->form;
        event = last_writer(use);
        if (event_aligned(event) && event->info->kind != OP_COLLECTIVE)
            return false;
        if (dtype_epsilon(form->dtype) > dtype_epsilon(inquiry->operands[side]->form->dtype)) {
            add_evidence(inquiry, "in run %s the value passes through %s, in %s", side_name(side),
                         dtype_name(form->dtype), name_event(inquiry, event));
            return true;
        }
        read = NULL;
        FOR_OPERANDS (operand, event)
            read = !read && !operand_written(operand) && dtype_is_float(operand->form->dtype) &&
                           operand->form->role == ROLE_TENSOR
                       ? operand
                       : read;
    }
    return false;
}

bool rule_precision(struct inquiry *inquiry)
{
    for (int side = 0; side < SIDES && inquiry->graph->split && inquiry->claim->clue == CLUE_OTHER_WORK;
         side++)
        if (passes_through_narrower_type(inquiry, side))
            return decide(inquiry, CAUSE_PRECISION,
                          "keep the tensor in its own dtype in both runs, or use a tolerance that the "
                          "narrower one can meet");
    const struct form *forms[SIDES] = {0};
    for (int side = 0; side < SIDES; side++) {
        const struct operand *operand = inquiry->operands[side];
        if (operand && operand->form->role == ROLE_TENSOR)
            forms[side] = operand->form;
        else if (inquiry->events[side])
            forms[side] = float_output(inquiry->events[side]);
    }
    bool other_type = forms[SIDE_A] && forms[SIDE_B] && forms[SIDE_A]->dtype != forms[SIDE_B]->dtype &&
                      dtype_is_float(forms[SIDE_A]->dtype) && dtype_is_float(forms[SIDE_B]->dtype);
    if (other_type)
        add_evidence(inquiry, "run A computes in %s and run B in %s", dtype_name(forms[SIDE_A]->dtype),
                     dtype_name(forms[SIDE_B]->dtype));
    if ((other_type || inquiry->origin->kind == ORIGIN_COMPUTED) && blame_setting(inquiry, CAUSE_PRECISION))
        return true;
    return other_type && decide_remedy(inquiry, CAUSE_PRECISION, REMEDY_PRECISION);
}

static const char *explain_division(struct inquiry *inquiry, const char *parts, enum cause_kind *cause)
{
    const struct claim *claim = inquiry->claim;
    if (claim->clue == CLUE_SPLIT) {
        add_evidence(inquiry,
                     "the runs take this sum over the batch in different parts (%s), and floating-point "
                     "addition depends on the order",
                     parts);
        return NULL;
    }
    if (claim->clue == CLUE_UNREDUCED) {
        add_evidence(inquiry, "the op is given a part of a sum (%s) where the other run has the whole",
                     parts);
        const struct event *gradient = gradient_source(
            inquiry->events[claim->node->piece_count[SIDE_B] > claim->node->piece_count[SIDE_A]]);
        if (gradient)
            add_evidence(inquiry, "that gradient comes from %s in %s", name_event(inquiry, gradient),
                         gradient->info->site->layer);
        if (!claim->at->on_gradients)
            return "compute this statistic over the whole batch: for batch normalisation, use SyncBatchNorm, "
                   "or synchronized=True in Keras";
        return "combine this tensor across the ranks or batches before it is used, as with an all-reduce";
    }
    if (event_draws(claim->at)) {
        add_evidence(inquiry,
                     "each piece of the batch draws its own random numbers (%s), so a sample gets other ones",
                     parts);
        return "this is expected, and hides whatever follows: turn dropout and random augmentation off "
               "to compare the rest";
    }
    const struct aspect *input = &claim->node->input;
    if (claim->clue == CLUE_OUTPUT && input->relation == RELATION_OPAQUE && input->sharded &&
        input->distance > 0 && !dtype_is_float(aspect_operand(input)->form->dtype)) {
        add_evidence(inquiry, "its integer input, %s, does not hold the same rows in the two runs (%s)",
                     describe_shape(inquiry->arena, aspect_operand(input)->form), parts);
        *cause = CAUSE_INPUT_DATA;
        return "see that all pieces together get the same samples and labels: a sampler needs the same seed "
               "on every rank";
    }
    bool is_statistic = claim->at->info->phase == PHASE_FORWARD &&
                        aspect_operand(&claim->aspect)->form->count > 1 && !claim->aspect.sharded;
    if (claim->clue == CLUE_SCALED && !is_statistic) {
        add_evidence(
            inquiry,
            "from this op on, values are %.4g times as large in B, and nothing divides that out (%s)",
            claim->aspect.scale, parts);
        return "check how the loss is averaged: a mean over a part of the batch must be divided by the "
               "number of parts if "
               "the gradients are then summed";
    }
    add_evidence(inquiry,
                 "the op is given the same rows in other pieces (%s), and its results depend on the piece",
                 parts);
    if (inquiry->graph->tolerance == 0)
        return NULL;
    if (claim->aspect.distance < ROUNDINGS * dtype_epsilon(aspect_operand(&claim->aspect)->form->dtype) &&
        claim->aspect.scale == 0)
        return "this is within what rounding does to this dtype: use a larger tolerance";
    return "this is more than rounding: compute the op's statistics over the whole batch (as SyncBatchNorm "
           "does), or keep "
           "the batch that each op sees the same";
}

/* Within a tolerance, the op that first exceeds it may only have enlarged a difference that began earlier. */
bool rule_amplified(struct inquiry *inquiry)
{
    /* Where the sketches of shards level off: the rows are then others altogether. */
    static const double unrelated_rows = 0.02;
    const struct node *node = inquiry->claim->node;
    if (inquiry->claim->clue != CLUE_OUTPUT || node->input.relation != RELATION_EQUAL ||
        !(node->input.distance > 0) ||
        ((node->output.sharded || node->output.relation == RELATION_PARTIAL) &&
         node->output.distance > unrelated_rows))
        return false;
    const struct form *output = aspect_operand(&node->output)->form;
    if (output->flags & OPERAND_INFERRED && !dtype_is_float(output->dtype)) {
        add_evidence(
            inquiry,
            "the inputs already differ, by less than the tolerance, and the kernel's symbol does not say "
            "that its output holds floating-point numbers, so that is compared as it is stored");
        return decide(inquiry, CAUSE_UNKNOWN,
                      "compare without --tolerance to see where the difference begins; to look past this "
                      "kernel, give it C++ linkage and plain pointers as parameters");
    }
    add_evidence(inquiry, "the inputs already differ, by less than the tolerance, and this op enlarges that");
    if (inquiry->claim->at->info->phase == PHASE_OPTIMIZER)
        add_evidence(inquiry, "an optimizer that normalises its updates, as Adam does, makes a full step of "
                              "a gradient that is only rounding error");
    enum cause_kind cause = !inquiry->graph->split   ? CAUSE_UNKNOWN
                            : inquiry->graph->merged ? CAUSE_WORLD_SIZE
                                                     : CAUSE_BATCH_SHAPE;
    if (cause == CAUSE_UNKNOWN &&
        (blame_setting(inquiry, CAUSE_PRECISION) || blame_setting(inquiry, CAUSE_WORLD_SIZE) ||
         blame_setting(inquiry, CAUSE_ALGORITHM_CHOICE) || blame_setting(inquiry, CAUSE_REDUCTION_ORDER) ||
         blame_setting(inquiry, CAUSE_CODE_CHANGE)))
        cause = inquiry->origin->cause;
    return decide(
        inquiry, cause,
        "this is amplified rounding, not a bug in this op: compare without --tolerance to see where it "
        "begins, or with a larger one to look past it");
}

bool rule_division(struct inquiry *inquiry)
{
    const struct graph *graph = inquiry->graph;
    const struct node *node = inquiry->claim->node;
    if (!graph->split ||
        (node_is_pair(node) && inquiry->claim->clue == CLUE_OUTPUT && !node->input.sharded &&
         node->input.relation == RELATION_EQUAL && node_any_event(node)->info->kind != OP_COLLECTIVE))
        return false;
    /* Copies of one computation on each rank are not what the division changed. */
    if (inquiry->claim->clue == CLUE_OUTPUT && node->output.relation == RELATION_DIFFERENT &&
        !node->output.sharded && !node->input.sharded && node->input.relation == RELATION_EQUAL &&
        inquiry->settings.count > 0)
        return false;
    enum cause_kind cause = graph->merged ? CAUSE_WORLD_SIZE : CAUSE_BATCH_SHAPE;
    const char *fix = explain_division(inquiry, describe_division(inquiry->arena, graph), &cause);
    if (!fix)
        fix = arena_format(
            inquiry->arena,
            "%s; to tell this rounding from a bug, trace with --sketch and compare with --tolerance 1e-4",
            graph->merged
                ? "only the same world size (number of ranks or replicas) gives the same bits"
                : "only the same batch size gives the same bits: fix it, or pad batches to one size");
    return decide(inquiry, cause, fix);
}

bool rule_kernel(struct inquiry *inquiry)
{
    const struct op_info *a = inquiry->events[SIDE_A]->info, *b = inquiry->events[SIDE_B]->info;
    if (a->name != b->name)
        add_evidence(inquiry, "run A runs it as %s and run B as %s", a->name, b->name);
    else if (a->kernel != b->kernel)
        add_evidence(inquiry, "run A runs it with %s and run B with %s",
                     a->kernel ? a->kernel : "its own kernel", b->kernel ? b->kernel : "its own kernel");
    else
        return false;
    if (op_has_fact(a, FACT_FUSED) != op_has_fact(b, FACT_FUSED))
        return decide_remedy(inquiry, CAUSE_ALGORITHM_CHOICE, REMEDY_OPTIMIZER_KERNEL);
    if (blame_setting(inquiry, CAUSE_ALGORITHM_CHOICE) || blame_setting(inquiry, CAUSE_CODE_CHANGE))
        return true;
    /* PyTorch picks some kernels by the thread count. */
    if (blame_setting(inquiry, CAUSE_REDUCTION_ORDER))
        return decide_remedy(inquiry, CAUSE_ALGORITHM_CHOICE, REMEDY_THREADS);
    return decide_remedy(inquiry, CAUSE_ALGORITHM_CHOICE, REMEDY_KERNEL);
}

bool rule_threads(struct inquiry *inquiry)
{
    for (int side = 0; side < SIDES; side++) {
        const struct op_info *info = inquiry->events[side]->info;
        if (op_has_fact(info, FACT_RACY) && threads_of(inquiry, side) > 1 &&
            !mode_value(inquiry->arena, info, "deterministic")) {
            add_evidence(inquiry,
                         "the op ran on %ld threads, and is known to combine their work in order of arrival",
                         threads_of(inquiry, side));
            return decide_remedy(inquiry, CAUSE_RACE, REMEDY_RACE);
        }
    }
    /* A draw is not a sum, and is the same on any number of threads. */
    if (event_draws(inquiry->claim->at))
        return false;
    return blame_setting(inquiry, CAUSE_REDUCTION_ORDER);
}

static bool other_layout(struct inquiry *inquiry)
{
    const struct traced_op *a = inquiry->events[SIDE_A]->op, *b = inquiry->events[SIDE_B]->op;
    for (uint32_t i = 0; i < a->operand_count && i < b->operand_count; i++) {
        const struct form *left = a->operands[i].form, *right = b->operands[i].form;
        if (!operand_written(&a->operands[i]) && left->shape == right->shape &&
            left->strides != right->strides) {
            add_evidence(inquiry, "an input, %s, has the same values but other strides",
                         describe_shape(inquiry->arena, left));
            return decide_remedy(inquiry, CAUSE_ALGORITHM_CHOICE, REMEDY_LAYOUT);
        }
    }
    return false;
}

bool rule_circumstances(struct inquiry *inquiry)
{
    if (blame_setting(inquiry, CAUSE_ALGORITHM_CHOICE) || other_layout(inquiry))
        return true;
    /* An edit to the user's file does not change what a library's op makes of equal inputs. */
    const struct event *at = inquiry->claim->at;
    const struct operand *const *outputs = inquiry->operands;
    bool is_users =
        (outputs[SIDE_A] && outputs[SIDE_B] &&
         outputs[SIDE_A]->form->shape != outputs[SIDE_B]->form->shape) ||
        op_has_fact(at->info, FACT_OPAQUE) ||
        (op_has_fact(at->info, FACT_REPLAYABLE) &&
         inquiry->events[SIDE_A]->info->mode != inquiry->events[SIDE_B]->info->mode) ||
        (op_is_native(at->op) && at->info->child_count > 0 && at->info->children[0].kind == CHILD_KERNEL);
    size_t kept = 0;
    for (size_t i = 0; i < inquiry->settings.count; i++)
        if (is_users || !setting_is_source(inquiry->settings.items[i].key))
            inquiry->settings.items[kept++] = inquiry->settings.items[i];
    inquiry->settings.count = kept;
    return blame_setting(inquiry, CAUSE_CODE_CHANGE);
}

/* Rounding in another order would change many elements, or the last bit of a few. */
bool rule_single_element(struct inquiry *inquiry)
{
    const struct origin *origin = inquiry->origin;
    uint64_t distance = origin->element_distance;
    if (distance == 0 || distance & (distance - 1) || origin->recurrences > 0 ||
        event_is_host_call(inquiry->claim->at) || (distance <= 2 && threads_of(inquiry, SIDE_A) > 1) ||
        (event_on_gpu(inquiry->claim->at) &&
         (distance <= ULPS_OF_ATOMICS || aspect_operand(&inquiry->claim->aspect)->form->count == 1)))
        return false;
    add_evidence(
        inquiry,
        "with the same inputs and settings, one element of the output differs as if bit %d had flipped",
        __builtin_ctzll(distance));
    return decide(inquiry, CAUSE_CORRUPTION,
                  "run it again: if the same op differs, something outside it writes to its memory; if not, "
                  "test the hardware");
}

bool rule_unlisted_race(struct inquiry *inquiry)
{
    if (inquiry->claim->at->info->kind == OP_COLLECTIVE) {
        add_evidence(inquiry, "every rank gave the collective the same inputs in both runs");
        return decide(inquiry, CAUSE_REDUCTION_ORDER,
                      "use the same backend, topology and bucket layout in both runs");
    }
    if (threads_of(inquiry, SIDE_A) <= 1)
        return false;
    add_evidence(
        inquiry,
        "with the same inputs and the same recorded settings, the op gave two results on %ld threads",
        threads_of(inquiry, SIDE_A));
    return decide_remedy(inquiry, CAUSE_RACE, REMEDY_RACE);
}
