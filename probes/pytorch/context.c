#include "probes/pytorch/context.h"

#include "probes/pytorch/graphs.h"
#include "probes/pytorch/mode.h"
#include "probes/pytorch/operands.h"
#include "probes/pytorch/sites.h"
#include "probes/pytorch/summary.h"
#include "runtime/probe.h"

#include <stdatomic.h>

/* A GPU's nodes run on a thread of autograd's, which has no Python stack to say who called `backward`. */
static struct {
    _Atomic(const struct call_site *) expected, site;
    atomic_int pass;
} backward_call;

static struct enclosure *innermost(struct context *context, enum enclosure_kind kind)
{
    for (int i = context->depth - 1; i >= 0; i--)
        if (context->enclosures[i].kind == kind)
            return &context->enclosures[i];
    return NULL;
}

void context_enter(struct context *context, const struct record *record, enum enclosure_kind kind,
                   const char *name)
{
    if (context->depth == MAX_ENCLOSURES)
        return;
    context->enclosures[context->depth++] = (struct enclosure){
        .record = record,
        .kind = kind,
        .name = name,
        .units_before = context->units,
        .grad_enabled = kind == ENCLOSURE_NODE && torch.grad_enabled(),
    };
}

const struct enclosure *context_leave(struct context *context, const struct record *record)
{
    for (int i = context->depth - 1; i >= 0; i--) {
        if (context->enclosures[i].record == record) {
            context->depth = i;
            return &context->enclosures[i];
        }
    }
    return NULL;
}

static bool in_composite(const struct context *context)
{
    return context->depth > 0 && context->enclosures[context->depth - 1].kind == ENCLOSURE_COMPOSITE;
}

/* Autocast is dispatched on the devices of the tensors. */
static bool enter_autocast(struct context *context, const struct record *record,
                           const struct torch_operator *op, const struct value *arguments)
{
    if (op->traits & TRAIT_GPU_AUTOCAST && mode_autocast(true) && operands_any(op, arguments, tensor_on_gpu))
        context_enter(context, record, ENCLOSURE_GPU_AUTOCAST, op->name);
    else if (op->traits & TRAIT_AUTOCAST && mode_autocast(false) &&
             (operands_any(op, arguments, tensor_on_cpu) || !operands_any(op, arguments, tensor_on_gpu)))
        context_enter(context, record, ENCLOSURE_AUTOCAST, op->name);
    else
        return false;
    return true;
}

static bool is_composite(const struct context *context, const struct torch_operator *op,
                         const struct value *arguments)
{
    if (op->treatment == TREAT_COMPOSITE)
        return !(op->traits & TRAIT_GPU_KERNEL && operands_any(op, arguments, tensor_on_gpu));
    return op->traits & TRAIT_TOP_LEVEL && in_composite(context);
}

bool context_enter_op(struct context *context, const struct record *record, const struct torch_operator *op,
                      const struct value *arguments)
{
    if (enter_autocast(context, record, op, arguments))
        return true;
    bool composite = is_composite(context, op, arguments);
    if (composite)
        context_enter(context, record, ENCLOSURE_COMPOSITE, op->name);
    return composite;
}

void context_expect_backward(const struct call_site *site)
{
    backward_call.expected = site;
}

static const struct call_site *backward_call_site(void)
{
    const struct call_site *expected = backward_call.expected;
    if (expected) {
        backward_call.site = expected;
        backward_call.pass = torch.backward_pass();
        backward_call.expected = NULL;
    }
    return backward_call.site && backward_call.pass == torch.backward_pass() ? backward_call.site : NULL;
}

/* The node has not taken its own lock yet, so this is the time to wait for the interpreter's. */
void context_run_node(struct context *context, const struct record *record)
{
    struct enclosure *node = innermost(context, ENCLOSURE_NODE);
    if (!node || node->origin.site)
        return;
    nodes_find(FIELD(uint64_t, record, layout.record_forward_thread), record_sequence(record), &node->origin);
    const struct call_site *caller = backward_call_site();
    if (!node->origin.site)
        node->origin.site = script_site_here(true);
    if (!node->origin.site)
        node->origin.site = caller;
}

void context_enter_step(struct context *context)
{
    if (context->optimizer_depth++ == 0)
        context->depth_at_step = context->depth;
}

void context_leave_step(struct context *context)
{
    if (context->optimizer_depth == 0 || --context->optimizer_depth > 0 || graphs_take_step())
        return;
    if (probe_detail() == DETAIL_STEP)
        summary_end_step();
    probe_step_done();
}

/* Checkpointing turns gradients back on to run a part of the forward pass again. */
static bool is_recomputing(const struct enclosure *node)
{
    return !node->grad_enabled && torch.grad_enabled();
}

const struct call_site *context_site(struct context *context)
{
    const struct enclosure *node = innermost(context, ENCLOSURE_NODE);
    if (!node || is_recomputing(node))
        return script_site_here(true);
    return node->origin.site ? node->origin.site : script_site_here(false);
}

/* The closure that an optimizer such as LBFGS calls is a forward pass again. */
static bool is_in_closure(const struct op_info *info, bool made_node)
{
    return made_node || (torch.grad_enabled() && info->site &&
                         (info->site->layer || site_is_in(info->site, BACKWARD_START)));
}

void context_describe(struct context *context, struct op_info *info, bool made_node, bool on_gpu)
{
    const struct enclosure *node = innermost(context, ENCLOSURE_NODE);
    bool optimizing = context->optimizer_depth > 0 && !is_in_closure(info, made_node);
    /* A step can also run inside a node, from a hook on a gradient. */
    if (optimizing && (!node || node < &context->enclosures[context->depth_at_step])) {
        info->phase = PHASE_OPTIMIZER;
    } else if (node) {
        info->phase = PHASE_BACKWARD;
        if (!is_recomputing(node))
            info->forward = node->origin.name ? node->origin.name : node->name;
    } else {
        /* The engine ends a pass with callbacks, in which DDP copies the reduced gradients back. */
        info->phase = torch.backward_pass() >= 0 ? PHASE_BACKWARD : PHASE_FORWARD;
    }
    if (info->kind == OP_ALLOCATE && context->depth > 0)
        info->kernel = context->enclosures[context->depth - 1].name;
    bool autocast =
        mode_autocast(on_gpu) || innermost(context, on_gpu ? ENCLOSURE_GPU_AUTOCAST : ENCLOSURE_AUTOCAST);
    info->mode = mode_describe(on_gpu, autocast);
}
