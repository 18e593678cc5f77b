#include "probes/pytorch/summary.h"

#include "probes/pytorch/operands.h"
#include "probes/pytorch/optimizers.h"
#include "probes/pytorch/region.h"
#include "probes/pytorch/thread.h"

enum {
    LARGEST_BUFFER = 1 << 20
};

static void begin(struct unit *unit, const char *name, enum phase phase)
{
    unit_begin(unit, &(struct torch_operator){.name = name, .kind = OP_EXPORT}, script_site_here(true));
    unit->op = unit->op ? unit->op : op_begin_summary();
    unit->info.phase = phase;
}

static bool is_trainable(const struct tensor_impl *tensor)
{
    return tensor_sort(tensor) != TENSOR_UNDEFINED && torch.requires_grad(tensor);
}

static bool is_data(const struct torch_operator *op, const struct value *arguments, int index)
{
    const struct tensor_impl *tensor = arguments[index].tensor;
    return arguments[index].tag == TAG_TENSOR && op->arguments[index].use == USE_READ &&
           tensor_sort(tensor) == TENSOR_REAL && tensor_fields(tensor)->ndim > 0 && !is_trainable(tensor);
}

bool summary_takes_batch(const struct torch_operator *op, const struct value *arguments)
{
    if (!torch.grad_enabled() || !operands_any(op, arguments, is_trainable))
        return false;
    for (int i = 0; i < op->argument_count; i++)
        if (is_data(op, arguments, i))
            return true;
    return false;
}

void summary_add_batch(const struct torch_operator *op, const struct value *arguments)
{
    struct unit unit;
    begin(&unit, SUMMARY_BATCH, PHASE_FORWARD);
    for (int i = 0; i < op->argument_count; i++)
        if (is_data(op, arguments, i))
            unit_add_input(&unit, "batch", arguments[i].tensor, USE_READ, 0);
    unit_end(&unit);
}

static void add_losses(PyObject *outputs)
{
    for (ssize_t i = 0; python_is(outputs, py.PyTuple_Type) && i < py.PyTuple_Size(outputs); i++) {
        struct tensor_impl *tensor = region_tensor(py.PyTuple_GetItem(outputs, i));
        if (!tensor || tensor_sort(tensor) != TENSOR_REAL || tensor_fields(tensor)->count != 1)
            continue;
        struct unit unit;
        begin(&unit, SUMMARY_LOSS, PHASE_BACKWARD);
        unit_add_input(&unit, "loss", tensor, USE_READ, OPERAND_LOSS);
        unit_end(&unit);
    }
}

PyObject *summary_call_backward(PyObject *original, PyObject *arguments, PyObject *keywords)
{
    if (probe_summarizing() && thread_is_observed(&this_thread) && py.PyTuple_Size(arguments) > 0)
        add_losses(py.PyTuple_GetItem(arguments, 0));
    return py.PyObject_Call(original, arguments, keywords);
}

static void add_weight(const char *name, PyObject *weight, void *unit)
{
    struct tensor_impl *tensor = region_tensor(weight);
    if (tensor)
        unit_add_input(unit, name, tensor, USE_READ, OPERAND_WEIGHT);
}

/* An op that is recorded only if it gets an operand. */
struct optional_unit {
    struct unit unit;
    bool begun;
};

/* A large one is seldom a statistic, and often a table that never changes. */
static void add_buffer(const char *name, PyObject *buffer, void *context)
{
    struct optional_unit *buffers = context;
    struct tensor_impl *tensor = region_tensor(buffer);
    if (!tensor || tensor_sort(tensor) != TENSOR_REAL || !is_instance(tensor, CLASS_TENSOR) ||
        tensor_bytes(tensor) > LARGEST_BUFFER || is_trainable(tensor) ||
        !(tensor_on_cpu(tensor) || tensor_on_gpu(tensor)))
        return;
    if (!buffers->begun)
        begin(&buffers->unit, SUMMARY_BUFFERS, PHASE_FORWARD);
    buffers->begun = true;
    unit_add_input(&buffers->unit, name, tensor, USE_READ, 0);
}

static void add_model(PyObject *optimizer, void *running)
{
    if (optimizer != running) {
        struct unit unit;
        begin(&unit, SUMMARY_OTHER_WEIGHTS, PHASE_OPTIMIZER);
        optimizer_visit_weights(optimizer, add_weight, &unit);
        unit_end(&unit);
    }
    struct optional_unit buffers = {.begun = false};
    optimizer_visit_buffers(optimizer, add_buffer, &buffers);
    if (buffers.begun)
        unit_end(&buffers.unit);
}

static void add_update(PyObject *optimizer)
{
    struct unit unit;
    struct draw draw;
    begin(&unit, SUMMARY_WEIGHTS, PHASE_OPTIMIZER);
    if (optimizer)
        optimizer_visit_weights(optimizer, add_weight, &unit);
    draw_begin(&draw, NULL);
    op_add_generator(unit.op, (uintptr_t)draw.generator, draw.seed, draw.position, 0);
    unit_end(&unit);
}

void summary_end_step(void)
{
    struct python_visit visit;
    bool in_python = python_bind() && python_enter(&visit, true);
    PyObject *optimizer = in_python ? optimizers_note_running() : NULL;
    if (probe_summarizing()) {
        add_update(optimizer);
        if (in_python)
            optimizers_take_noted(add_model, optimizer);
    }
    if (in_python) {
        py.Py_DecRef(optimizer);
        python_leave(&visit);
    }
}
