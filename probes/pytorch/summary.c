#include "probes/pytorch/summary.h"

#include "probes/pytorch/operands.h"
#include "probes/pytorch/region.h"
#include "probes/pytorch/thread.h"

#include <string.h>

enum {
    DEEPEST_OPTIMIZER_FRAME = 8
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

/* Asking for a frame's variables keeps them alive as long as the frame, so only PyTorch's own is asked. */
static bool wraps_step(PyObject *frame)
{
    char name[16];
    PyObject *code = py.PyFrame_GetCode(frame), *text = py.PyObject_GetAttrString(code, "co_name");
    PyObject *globals = strcmp(python_text(text, name, sizeof name), "wrapper") == 0
                            ? py.PyObject_GetAttrString(frame, "f_globals")
                            : NULL;
    bool wraps = globals && py.PyDict_GetItemString(globals, "_global_optimizer_post_hooks");
    py.Py_DecRef(globals);
    py.Py_DecRef(text);
    py.Py_DecRef(code);
    return wraps;
}

/* A new reference, or NULL. */
static PyObject *running_optimizer(void)
{
    PyObject *frame = py.PyThreadState_GetFrame(py.PyGILState_GetThisThreadState());
    for (int depth = 0; frame && !wraps_step(frame); depth++) {
        PyObject *caller = depth < DEEPEST_OPTIMIZER_FRAME ? py.PyFrame_GetBack(frame) : NULL;
        py.Py_DecRef(frame);
        frame = caller;
    }
    PyObject *variables = frame ? py.PyObject_GetAttrString(frame, "f_locals") : NULL;
    PyObject *key = variables ? py.Py_BuildValue("s", "self") : NULL;
    PyObject *optimizer = key ? py.PyObject_GetItem(variables, key) : NULL;
    py.Py_DecRef(key);
    py.Py_DecRef(variables);
    py.Py_DecRef(frame);
    py.PyErr_Clear();
    return optimizer;
}

static void add_group(struct unit *unit, PyObject *group)
{
    PyObject *weights = python_is(group, py.PyDict_Type) ? py.PyDict_GetItemString(group, "params") : NULL;
    for (ssize_t i = 0; python_is(weights, py.PyList_Type) && i < py.PyList_Size(weights); i++) {
        struct tensor_impl *tensor = region_tensor(py.PyList_GetItem(weights, i));
        if (tensor)
            unit_add_input(unit, "weight", tensor, USE_READ, OPERAND_WEIGHT);
    }
}

void summary_add_weights(void)
{
    struct unit unit;
    struct python_visit visit;
    begin(&unit, SUMMARY_WEIGHTS, PHASE_OPTIMIZER);
    if (python_bind() && python_enter(&visit, true)) {
        PyObject *optimizer = running_optimizer(), *groups = python_attribute(optimizer, "param_groups");
        for (ssize_t i = 0; python_is(groups, py.PyList_Type) && i < py.PyList_Size(groups); i++)
            add_group(&unit, py.PyList_GetItem(groups, i));
        py.Py_DecRef(optimizer);
        python_leave(&visit);
    }
    struct draw draw;
    draw_begin(&draw, NULL);
    op_add_generator(unit.op, (uintptr_t)draw.generator, draw.seed, draw.position, 0);
    unit_end(&unit);
}
