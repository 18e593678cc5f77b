#include "probes/tensorflow/call.h"

#include "probes/python/intern.h"
#include "probes/tensorflow/arguments.h"
#include "probes/tensorflow/context.h"
#include "probes/tensorflow/gpu.h"
#include "probes/tensorflow/names.h"
#include "probes/tensorflow/variables.h"
#include "runtime/crew.h"

#include <stdatomic.h>
#include <stdio.h>

enum {
    MODE_SIZE = 64
};

/* Whether an optimizer has written a variable since the last step. */
static atomic_bool updating;

/* Puts the operands of a commutative node in an order that is the same on every replica: the larger first. */
static bool swaps_inputs(const struct kernel_call *call)
{
    if (!(call->kernel->rule->traits & TRAIT_COMMUTES) || call->membership.eager ||
        context_input_count(call->context) != 2)
        return false;
    const Tensor *first = context_input(call->context, 0), *second = context_input(call->context, 1);
    if (!first || !second)
        return false;
    if (first->rank != second->rank)
        return first->rank < second->rank;
    return first->count != second->count ? first->count < second->count : call->kernel->inputs_reversed;
}

static void begin_op(struct kernel_call *call)
{
    call->operands = (struct operands){
        .op = op_begin_counting(),
        .rule = call->kernel->rule,
        .context = call->context,
        .swap_inputs = swaps_inputs(call),
        .takes_seed = (call->kernel->rule->traits & TRAIT_SEEDED) ||
                      (call->membership.eager && call->membership.seeding),
        .on_gpu = call->on_gpu,
    };
    if (call->on_gpu)
        gpu_set_stream(call->operands.op, call->device);
    else
        crew_note_pool(device_threads(call->device));
}

bool kernel_call_begin(struct kernel_call *call, const void *device, bool on_gpu, const OpKernel *running,
                       OpKernelContext *context)
{
    if (!tensorflow_active() || !context_check_layout(device, running, context))
        return false;
    if (on_gpu)
        gpu_kernel_begins();
    const struct kernel *kernel = kernel_describe(running, context);
    if (!kernel)
        return tensorflow_give_up("memory ran out");
    const struct rule *rule = kernel->rule;
    if (rule->handling == HANDLE_IGNORE)
        return false;
    /* A collective combines its parts with kernels of its own, in pieces that depend on the group. */
    if (kernel->named_as_its_type && rule->kind != OP_COLLECTIVE &&
        is_enclosed(context_node_identity(context)))
        return false;

    *call = (struct kernel_call){kernel, device, context, run_membership(context, kernel->named_as_its_type),
                                 .on_gpu = on_gpu};
    if (rule->kind == OP_COLLECTIVE)
        enclosure_begin(&call->enclosure, context_node_identity(context));
    else if (rule->handling == HANDLE_CALL && !call->membership.background)
        enclosure_begin(&call->enclosure, context_call_identity(context));
    /* On a GPU, an op that may yet be dropped must be there to gather its children. */
    if (rule->handling == HANDLE_RECORD || (rule->handling == HANDLE_IF_COPIED && on_gpu))
        begin_op(call);
    if (rule->handling == HANDLE_RECORD && call->operands.op) {
        kernel_call_note(call, running);
        operands_add_inputs(&call->operands);
    }
    return true;
}

/* A compiled function that the program calls directly is one kernel, whose type is the function. */
static bool is_node(const struct kernel_call *call)
{
    return !call->membership.eager &&
           !(call->kernel->named_as_its_type && starts_with(call->kernel->type, "__"));
}

/* A node that no line of the user's built, as in Keras's own training step, is shown at the line that ran it.
 */
static struct origin origin_of(const struct kernel_call *call)
{
    struct origin origin = call->kernel->origin;
    const struct origin *caller = &call->membership.caller;
    if (!is_node(call))
        origin = *caller;
    else if (!origin.site)
        origin.site = caller->site;
    else if (origin.site->frame_count && !site_user_frame(origin.site) && caller->site)
        origin.site = site_in_layer(caller->site, origin.site->layer);

    if (call->membership.background)
        origin.phase = PHASE_NONE;
    else if (call->kernel->rule->traits & TRAIT_UPDATE)
        origin.phase = PHASE_OPTIMIZER;
    else if (origin.phase <= PHASE_FORWARD)
        origin.phase = caller->phase ? caller->phase : PHASE_FORWARD;
    return origin;
}

/* Restoring a checkpoint moves the counter too: eagerly, with no update before it, or by many steps. */
static void count_steps(const struct kernel_call *call, enum phase phase)
{
    unsigned traits = call->kernel->rule->traits;
    int64_t updates = call->operands.updates;
    /* Several clusters may read the counter that one of them advances. */
    if (!(traits & TRAIT_CLUSTER))
        updates += call->operands.assumed_updates;
    else if (call->operands.assumed_updates)
        run_presume_step();
    bool counted = traits & TRAIT_XLA ? updates > 0 : updates == 1 && (updating || !call->membership.eager);
    if (counted)
        run_add_steps(updates);
    if (counted || (phase == PHASE_OPTIMIZER && (traits & TRAIT_WRITES_VARIABLES)))
        updating = !counted;
}

static const char *gpu_mode(void)
{
    static const char *const modes[2][2] = {{"gpu=1 tf32=0", "gpu=1 tf32=0 deterministic=1"},
                                            {"gpu=1 tf32=1", "gpu=1 tf32=1 deterministic=1"}};
    return modes[gpu_allows_tf32()][tf.is_deterministic()];
}

static const char *cpu_mode(const struct kernel_call *call)
{
    static _Thread_local char mode[MODE_SIZE];
    static _Thread_local int threads_shown;
    static _Thread_local bool deterministic_shown;
    int threads = device_threads(call->device);
    bool deterministic = tf.is_deterministic();
    if (threads != threads_shown || deterministic != deterministic_shown)
        snprintf(mode, sizeof mode, "threads=%d onednn=%d%s", threads, tf.uses_onednn(),
                 deterministic ? " deterministic=1" : "");
    threads_shown = threads;
    deterministic_shown = deterministic;
    return mode;
}

static void end_op(struct kernel_call *call)
{
    const struct kernel *kernel = call->kernel;
    struct operands *operands = &call->operands;
    struct origin origin = origin_of(call);
    operands_add_outputs(operands, origin.phase == PHASE_OPTIMIZER || (kernel->rule->traits & TRAIT_XLA));
    if (!operands->has_written) {
        op_discard(operands->op);
        return;
    }
    /* A whole step that XLA has compiled has every phase; what matters is that it updates the weights. */
    if ((kernel->rule->traits & TRAIT_XLA) && operands->updates + operands->assumed_updates > 0)
        origin.phase = PHASE_OPTIMIZER;
    /* XLA's opaque input only names the program to run. */
    bool imports = operands->has_opaque_input && !(kernel->rule->traits & TRAIT_XLA);
    struct op_info info = {
        .name = kernel->type,
        .kernel = kernel->fused,
        .node = is_node(call) ? kernel->node : NULL,
        .forward = origin.forward,
        .mode = call->on_gpu ? gpu_mode() : cpu_mode(call),
        .gap = operands->gap,
        .site = origin.site,
        .kind = kernel->rule->kind == OP_COMPUTE && imports ? OP_IMPORT : kernel->rule->kind,
        .phase = origin.phase,
        .replica = kernel->replica,
    };
    op_end(operands->op, &info);
    count_steps(call, origin.phase);
}

void kernel_call_end(struct kernel_call *call)
{
    const struct rule *rule = call->kernel->rule;
    if (rule->kind == OP_COLLECTIVE || (rule->handling == HANDLE_CALL && !call->membership.background))
        enclosure_end(&call->enclosure);
    if (context_failed(call->context)) {
        op_discard(call->operands.op);
        return;
    }
    if (rule->handling == HANDLE_DECLARE && call->membership.eager)
        variable_declare(context_output(call->context, 0), call->membership.new_variable);
    if (rule->handling == HANDLE_IF_COPIED) {
        if (operands_passed_on(call->context)) {
            op_discard(call->operands.op);
            return;
        }
        if (!call->on_gpu)
            begin_op(call);
        if (call->operands.op)
            operands_add_inputs(&call->operands);
    }
    if (call->operands.op)
        end_op(call);
}
