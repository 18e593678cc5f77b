#include "probes/pytorch/region.h"

#include "probes/pytorch/fused.h"
#include "probes/pytorch/observer.h"
#include "probes/pytorch/written.h"
#include "util/hash.h"

#include <dlfcn.h>

enum {
    /* Where a tensor's Python object can keep its TensorImpl. */
    FIRST_TENSOR_SLOT = 16,
    LAST_TENSOR_SLOT = 40,
    DEEPEST_NESTING = 16
};

static const struct torch_operator region = {.name = COMPILED_REGION_NAME, .generator = -1};
static const struct torch_operator package = {.name = "inductor::AOTICompiledModel", .generator = -1};
static const struct torch_operator pickling = {.name = "torch::save", .kind = OP_EXPORT, .generator = -1};
static const char unreadable[] = "a compiled region that could not be read";

static PyObject *const *tensor_class;

bool region_prepare(void *handle)
{
    tensor_class = dlsym(handle, "THPVariableClass");
    return tensor_class != NULL;
}

/* A tensor's attributes can run the program's __torch_function__, so ask only once, to learn the layout. */
static struct tensor_impl *tensor_of(PyObject *object)
{
    static size_t slot;
    if (!slot) {
        PyObject *address = py.PyObject_GetAttrString(object, "_cdata");
        const void *tensor = address ? py.PyLong_AsVoidPtr(address) : NULL;
        py.Py_DecRef(address);
        py.PyErr_Clear();
        for (size_t at = FIRST_TENSOR_SLOT; tensor && !slot && at <= LAST_TENSOR_SLOT; at += sizeof(void *))
            if (FIELD(void *, object, at) == tensor)
                slot = at;
    }
    return slot ? FIELD(struct tensor_impl *, object, slot) : NULL;
}

struct tensor_impl *region_tensor(PyObject *object)
{
    return python_is(object, *tensor_class) ? tensor_of(object) : NULL;
}

/* -1 for anything but a list or a tuple. */
static ssize_t length_of(PyObject *sequence)
{
    if (python_is(sequence, py.PyList_Type))
        return py.PyList_Size(sequence);
    return python_is(sequence, py.PyTuple_Type) ? py.PyTuple_Size(sequence) : -1;
}

static PyObject *item_of(PyObject *sequence, ssize_t index)
{
    if (python_is(sequence, py.PyList_Type))
        return py.PyList_GetItem(sequence, index);
    return py.PyTuple_GetItem(sequence, index);
}

/* 1 if the region writes to this input, 0 if not, -1 if that cannot be told. */
static int is_mutated(PyObject *graph, ssize_t index)
{
    PyObject *mutated = python_attribute(graph, "mutated_input_idxs");
    PyObject *number = mutated ? py.Py_BuildValue("n", index) : NULL;
    int found = number ? py.PySequence_Contains(mutated, number) : -1;
    py.Py_DecRef(number);
    py.PyErr_Clear();
    return found;
}

static bool add_inputs(struct unit *unit, PyObject *graph, PyObject *inputs)
{
    ssize_t count = length_of(inputs);
    for (ssize_t i = 0; i < count; i++) {
        PyObject *input = item_of(inputs, i);
        if (python_is(input, py.PyLong_Type)) {
            int64_t size = py.PyLong_AsLongLong(input);
            py.PyErr_Clear();
            op_add_argument(unit->op, "size", DTYPE_INT64, &size, -1);
        } else if (python_is(input, *tensor_class)) {
            struct tensor_impl *tensor = tensor_of(input);
            int mutated = is_mutated(graph, i);
            if (!tensor || mutated < 0)
                return false;
            unit_add_input(unit, "input", tensor, mutated ? USE_UPDATE : USE_READ, 0);
        }
    }
    return count >= 0;
}

typedef void tensor_adder(struct unit *unit, struct tensor_impl *tensor);

static void add_output(struct unit *unit, struct tensor_impl *tensor)
{
    unit_add_output(unit, "result", tensor);
}

/* A packaged model does not say which inputs it writes. */
static void add_updated(struct unit *unit, struct tensor_impl *tensor)
{
    unit_add_input(unit, "input", tensor, USE_UPDATE, 0);
}

/* Adds the tensors in nested lists, tuples and dictionaries. False if one cannot be reached. */
static bool add_nested(struct unit *unit, PyObject *object, tensor_adder *add, int depth)
{
    if (depth > DEEPEST_NESTING)
        return false;
    if (python_is(object, *tensor_class)) {
        struct tensor_impl *tensor = tensor_of(object);
        if (tensor)
            add(unit, tensor);
        return tensor != NULL;
    }
    bool reached = true;
    for (ssize_t i = 0; i < length_of(object); i++)
        reached &= add_nested(unit, item_of(object, i), add, depth + 1);
    PyObject *key, *value;
    for (ssize_t at = 0; python_is(object, py.PyDict_Type) && py.PyDict_Next(object, &at, &key, &value);)
        reached &= add_nested(unit, value, add, depth + 1);
    return reached;
}

static bool is_container(PyObject *object)
{
    return length_of(object) >= 0 || python_is(object, py.PyDict_Type);
}

/* When a region is replayed from a CUDA graph, no op runs inside it to say which outputs are scratch space.
 * So their positions are marked when one does. */
static bool is_scratch(const struct unit *unit, PyObject *graph, ssize_t index,
                       const struct tensor_impl *tensor)
{
    uintptr_t position = hash_mix((uintptr_t)graph, (uint64_t)index);
    if (unit->marked)
        mark_set(position, graph, tensor_mark(tensor));
    return mark_get(position, graph) == MARK_SCRATCH;
}

static bool add_outputs(struct unit *unit, PyObject *graph, PyObject *outputs)
{
    if (!marks_in_use() || !unit->on_gpu || length_of(outputs) < 0)
        return add_nested(unit, outputs, add_output, 0);
    bool reached = true;
    for (ssize_t i = 0; i < length_of(outputs); i++) {
        PyObject *output = item_of(outputs, i);
        const struct tensor_impl *tensor = python_is(output, *tensor_class) ? tensor_of(output) : NULL;
        if (tensor && is_scratch(unit, graph, i, tensor))
            unit_add_scratch(unit, "result", tensor);
        else
            reached &= add_nested(unit, output, add_output, 1);
    }
    return reached;
}

static PyObject *run(struct unit *unit, bool readable, PyObject *original, PyObject *arguments,
                     PyObject *keywords)
{
    unit_run(unit);
    written_suspend();
    PyObject *outputs = py.PyObject_Call(original, arguments, keywords);
    written_resume();
    if (outputs) {
        unit_add_effects(unit);
        readable &= python_is(outputs, *tensor_class) || is_container(outputs);
        if (!add_outputs(unit, item_of(arguments, 0), outputs) || !readable)
            unit_add_gap(unit, unreadable);
    } else {
        unit_drop(unit);
    }
    observer_end_unit();
    return outputs;
}

PyObject *region_call(PyObject *original, PyObject *arguments, PyObject *keywords)
{
    struct unit *unit = observer_begin_unit(arguments, &region);
    if (!unit)
        return py.PyObject_Call(original, arguments, keywords);
    bool readable =
        length_of(arguments) == 2 && add_inputs(unit, item_of(arguments, 0), item_of(arguments, 1));
    bool updates = readable && fused_enter(item_of(arguments, 0));
    if (updates)
        observer_enter_step();
    PyObject *outputs = run(unit, readable, original, arguments, keywords);
    fused_leave();
    if (updates)
        observer_leave_step();
    return outputs;
}

PyObject *region_call_package(PyObject *original, PyObject *arguments, PyObject *keywords)
{
    struct unit *unit = observer_begin_unit(arguments, &package);
    if (!unit)
        return py.PyObject_Call(original, arguments, keywords);
    bool readable = add_nested(unit, arguments, add_updated, 0) &&
                    (!keywords || add_nested(unit, keywords, add_updated, 0));
    return run(unit, readable, original, arguments, keywords);
}

PyObject *region_call_pickle(PyObject *original, PyObject *arguments, PyObject *keywords)
{
    PyObject *object = length_of(arguments) > 0 ? item_of(arguments, 0) : NULL;
    struct tensor_impl *tensor = object && python_is(object, *tensor_class) ? tensor_of(object) : NULL;
    bool has_values = tensor && tensor_sort(tensor) == TENSOR_REAL;
    struct unit *unit = has_values ? observer_begin_unit(arguments, &pickling) : NULL;
    if (unit) {
        unit_add_input(unit, "self", tensor, USE_READ, 0);
        observer_end_unit();
    }
    return py.PyObject_Call(original, arguments, keywords);
}
