#include "probes/pytorch/callbacks.h"

#include "probes/pytorch/fused.h"
#include "probes/pytorch/operands.h"
#include "probes/pytorch/quiet.h"
#include "probes/pytorch/summary.h"
#include "probes/pytorch/thread.h"
#include "util/text.h"

#include <errno.h>
#include <stdatomic.h>
#include <string.h>

#define NODE_SCOPE "autograd::engine::evaluate_function: "
#define STEP_SCOPE "Optimizer.step#"
#define FUSED_SCOPE "fused_"

static const struct torch_operator fused_group = {.name = "prim::TensorExprGroup", .generator = -1};

/* The last `count` values: a boxed call shows more than its own. NULL if there are too few. */
static const struct value *last_values(struct values values, int count)
{
    static const struct value none;
    if (count == 0)
        return &none;
    return values.count >= (size_t)count ? values.items + values.count - count : NULL;
}

static void report_unreadable_operator(void)
{
    static atomic_bool reported;
    if (!atomic_exchange(&reported, true))
        probe_failed("pytorch", "the dispatcher's description of an operator could not be read");
}

/* Autograd saves the old value from inside an in-place op, and the backward pass reads that copy, so it needs
 * a writer in the trace. Calls from a kernel, which are below autograd, have no sequence number. */
static bool is_saved_copy(const struct thread *thread, const struct record *record,
                          const struct torch_operator *op, const struct value *arguments)
{
    return op->traits & TRAIT_SAVES && record_sequence(record) >= 0 && !thread->copy_record &&
           thread->unit.op && arguments[0].tag == TAG_TENSOR &&
           unit_writes(&thread->unit, arguments[0].tensor);
}

static void start_child(struct thread *thread, const struct record *record, const struct torch_operator *op,
                        const struct value *arguments)
{
    thread->unit_vectorized |= (op->traits & TRAIT_VECTORIZED) != 0;
    unit_add_child(&thread->unit, op, arguments);
    if (thread->in_region)
        fused_start_op(record, op, arguments);
    if (op->traits & TRAIT_GPU_SCRATCH && !thread->scratch_record &&
        operands_any(op, arguments, tensor_on_gpu))
        thread->scratch_record = record;
    if (is_saved_copy(thread, record, op, arguments)) {
        thread->copy_record = record;
        unit_begin(&thread->copy, op, thread->unit.info.site);
        operands_add_arguments(&thread->copy, op, arguments);
    } else if (!thread->in_region && thread->scratch_record != record) {
        quiet_spare_outputs(record);
    }
}

static bool only_updates(const struct torch_operator *op)
{
    return op->traits & TRAIT_WRITES && op->result_count == 1 && op->results[0].use == USE_IGNORE;
}

static bool is_hidden(const struct thread *thread, const struct torch_operator *op)
{
    return op->treatment == TREAT_HIDE || !probe_wants_op(op->name, thread->unit.info.site) ||
           (thread->hides_seeding && op->traits & TRAIT_SEEDS_GRAPH &&
            thread->unit.info.site == thread->seeding_site);
}

static void start_op(struct thread *thread, const struct record *record, const void *schema)
{
    const struct torch_operator *op = operator_find(schema);
    const struct value *arguments = op ? last_values(record_inputs(record), op->argument_count) : NULL;
    struct context *context = &thread->context;
    if (!arguments) {
        if (!thread->unit_key)
            report_unreadable_operator();
        return;
    }
    if (thread->unit_key) {
        start_child(thread, record, op, arguments);
        return;
    }
    bool encloses = op->treatment != TREAT_SKIP && context_enter_op(context, record, op, arguments);
    bool quiet = !encloses && quiet_suits(record, op, arguments);
    if (quiet)
        thread->quiet_record = record;
    bool unrecorded = encloses || op->treatment == TREAT_SKIP;
    if (unrecorded || (quiet && only_updates(op)))
        quiet_spare_outputs(record);
    if (unrecorded)
        return;
    enum tensor_sort sort = operands_sort(op, arguments);
    if (sort == TENSOR_WRAPPER) {
        context_enter(context, record, op->kind == OP_COMPUTE ? ENCLOSURE_WRAPPER : ENCLOSURE_COMPOSITE,
                      op->name);
        return;
    }
    const struct tensor_impl *buffer = thread->buffer;
    struct unit *unit = thread_begin_unit(thread, record, op);
    if (sort == TENSOR_FAKE)
        unit_drop(unit);
    else if (is_hidden(thread, op))
        unit_hide(unit);
    else if (buffer && record_sequence(record) < 0 && operands_upload(op, arguments, buffer))
        unit_import(unit);
    else
        operands_add_arguments(unit, op, arguments);
}

static void start_fused_group(struct thread *thread, const struct record *record)
{
    struct unit *unit = thread_begin_unit(thread, record, &fused_group);
    unit_add_gap(unit, "a kernel fused by TorchScript");
    unit_run(unit);
}

static void start_scope(struct thread *thread, const struct record *record)
{
    const char *name = record_scope_name(record);
    if (record_scope(record) == SCOPE_BACKWARD)
        context_run_node(&thread->context, record);
    else if (starts_with(name, STEP_SCOPE))
        context_enter_step(&thread->context);
    else if (record_scope(record) != SCOPE_FUNCTION)
        return;
    else if (starts_with(name, NODE_SCOPE))
        context_enter(&thread->context, record, ENCLOSURE_NODE, name + strlen(NODE_SCOPE));
    else if (record_sequence(record) >= 0)
        context_enter(&thread->context, record, ENCLOSURE_FUNCTION, name);
    else if (starts_with(name, FUSED_SCOPE))
        start_fused_group(thread, record);
}

static void **on_start(void **observer_context, const struct record *record)
{
    struct thread *thread = &this_thread;
    int saved_errno = errno;
    const void *schema = record_schema(record);
    if (schema && (thread->unit_key || thread_is_observed(thread)))
        start_op(thread, record, schema);
    else if (!schema && !thread->unit_key && thread_is_observed(thread))
        start_scope(thread, record);
    errno = saved_errno;
    *observer_context = NULL;
    return observer_context;
}

static bool made_node(const struct record *record)
{
    return record_scope(record) == SCOPE_FUNCTION && record_sequence(record) >= 0 &&
           torch.next_sequence() > record_sequence(record);
}

/* An op that throws has no outputs, but nor do some that succeed. */
static bool has_thrown(const struct record *record, const struct torch_operator *op)
{
    if (op->result_count > 0 && !quiet_spared_outputs(record))
        return !last_values(record_outputs(record), op->result_count);
    return torch.uncaught_exceptions() > 0;
}

static void add_outcome(struct unit *unit, const struct record *record, const struct torch_operator *op)
{
    if (!op || has_thrown(record, op)) {
        unit_drop(unit);
    } else {
        unit_add_effects(unit);
        operands_add_results(unit, op, last_values(record_outputs(record), op->result_count));
    }
}

static void end_copy(struct thread *thread, const struct record *record)
{
    add_outcome(&thread->copy, record, operator_find(record_schema(record)));
    context_describe(&thread->context, &thread->copy.info, true, thread->copy.on_gpu);
    unit_end(&thread->copy);
    thread->copy_record = NULL;
}

static void end_fused(struct unit *unit, const struct record *record)
{
    int saved_errno = errno;
    add_outcome(unit, record, operator_find(record_schema(record)));
    fused_end_op();
    errno = saved_errno;
}

static void end_scratch(struct thread *thread, const struct record *record)
{
    const struct torch_operator *op = operator_find(record_schema(record));
    if (op && !has_thrown(record, op))
        operands_mark_scratch(&thread->unit, op, last_values(record_outputs(record), op->result_count));
    thread->scratch_record = NULL;
}

static void end_op(struct thread *thread, const struct record *record)
{
    const struct torch_operator *op = thread->unit_operator;
    struct unit *unit = &thread->unit;
    add_outcome(unit, record, op);
    if (unit->op && op->kind == OP_ALLOCATE && op->result_count == 1)
        thread->buffer = last_values(record_outputs(record), 1)->tensor;
    bool differentiated = made_node(record);
    if (differentiated)
        nodes_claim(record_sequence(record), torch.next_sequence(),
                    (struct node_origin){op->name, unit->info.site});
    thread_end_unit(thread, differentiated);
}

/* Views, composites and autograd.Functions make nodes too. */
static void end_other(struct thread *thread, const struct record *record)
{
    const void *schema = record_schema(record);
    const struct enclosure *enclosure = context_leave(&thread->context, record);
    if (made_node(record) && !nodes_all_claimed(record_sequence(record), torch.next_sequence())) {
        const struct torch_operator *op = schema ? operator_find(schema) : NULL;
        nodes_claim(record_sequence(record), torch.next_sequence(),
                    (struct node_origin){op ? op->name : NULL, context_site(&thread->context)});
    }
    if (enclosure && enclosure->kind == ENCLOSURE_WRAPPER &&
        enclosure->units_before == thread->context.units) {
        const struct torch_operator *op = operator_find(schema);
        if (op && !has_thrown(record, op)) {
            unit_add_gap(thread_begin_unit(thread, record, op), "a tensor subclass");
            thread_end_unit(thread, made_node(record));
        }
    }
    if (!schema && starts_with(record_scope_name(record), STEP_SCOPE))
        context_leave_step(&thread->context);
}

static void on_end(const struct record *record, void *observer_context)
{
    (void)observer_context;
    struct thread *thread = &this_thread;
    if (thread->quiet_record == record)
        thread->quiet_record = NULL;
    if (thread->in_region && fused_unit(record))
        end_fused(fused_unit(record), record);
    if (thread->unit_key && thread->unit_key != record && thread->copy_record != record &&
        thread->scratch_record != record)
        return;
    int saved_errno = errno;
    if (thread->copy_record == record)
        end_copy(thread, record);
    else if (thread->scratch_record == record)
        end_scratch(thread, record);
    else if (thread->unit_key)
        end_op(thread, record);
    else if (thread_is_observed(thread))
        end_other(thread, record);
    errno = saved_errno;
}

static const struct record_callback for_ops = {
    .start = on_start,
    .end = on_end,
    .sampling = 1,
    .scopes = {[SCOPE_FUNCTION] = true, [SCOPE_BACKWARD] = true},
    .needs_inputs = true,
    .needs_outputs = true,
};

/* Any callback for ops puts them all on the dispatcher's slow path, so a selective trace has these only while
 * it needs them. 0 stands for none. */
static _Atomic uint64_t ops_handle, batch_handle;

static bool remove_callback(_Atomic uint64_t *handle)
{
    uint64_t taken = atomic_exchange(handle, 0);
    if (taken)
        torch.remove_callback(taken);
    return taken != 0;
}

static void keep_callback(_Atomic uint64_t *handle, const struct record_callback *callback, bool wanted)
{
    if (!wanted) {
        remove_callback(handle);
    } else if (!*handle) {
        uint64_t added = torch.add_global_callback(*callback), none = 0;
        if (!atomic_compare_exchange_strong(handle, &none, added))
            torch.remove_callback(added);
    }
}

static void **await_batch(void **observer_context, const struct record *record)
{
    int saved_errno = errno;
    const void *schema = record_schema(record);
    const struct torch_operator *op =
        schema && thread_is_observed(&this_thread) ? operator_find(schema) : NULL;
    const struct value *arguments = op ? last_values(record_inputs(record), op->argument_count) : NULL;
    if (arguments && summary_takes_batch(op, arguments) && remove_callback(&batch_handle))
        summary_add_batch(op, arguments);
    errno = saved_errno;
    *observer_context = NULL;
    return observer_context;
}

void callbacks_update(void)
{
    static const struct record_callback for_batch = {
        .start = await_batch, .sampling = 1, .scopes = {[SCOPE_FUNCTION] = true}, .needs_inputs = true};
    keep_callback(&ops_handle, &for_ops, probe_recording() && !probe_idle());
    keep_callback(&batch_handle, &for_batch, probe_recording() && probe_summarizing());
}

void callbacks_add(void)
{
    struct record_callback lasting = for_ops;
    if (probe_selective()) {
        lasting = (struct record_callback){.start = on_start, .end = on_end, .sampling = 1};
        callbacks_update();
    }
    lasting.scopes[SCOPE_USER] = true;
    torch.add_global_callback(lasting);
}
