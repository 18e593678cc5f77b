#include "probes/pytorch/optimizers.h"

#include "probes/python/lifetimes.h"
#include "probes/python/modules.h"

#include <string.h>

enum {
    DEEPEST_OPTIMIZER_FRAME = 8,
    MAX_BUFFER_NAME = 64
};

/* Both are dicts from an optimizer's address to a pair: a weak reference to it, and a dict whose values are
 * weak references to its modules with buffers. */
static PyObject *known, *noted;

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

void optimizer_visit_weights(PyObject *optimizer, tensor_visitor *visit, void *context)
{
    PyObject *groups = python_attribute(optimizer, "param_groups");
    for (ssize_t i = 0; python_is(groups, py.PyList_Type) && i < py.PyList_Size(groups); i++) {
        PyObject *group = py.PyList_GetItem(groups, i);
        PyObject *weights =
            python_is(group, py.PyDict_Type) ? py.PyDict_GetItemString(group, "params") : NULL;
        for (ssize_t j = 0; python_is(weights, py.PyList_Type) && j < py.PyList_Size(weights); j++)
            visit("weight", py.PyList_GetItem(weights, j), context);
    }
}

/* Goes through one of a module's dicts, `_parameters` or `_buffers`. */
static bool next_member(PyObject *module, const char *kind, ssize_t *next, PyObject **name, PyObject **tensor)
{
    PyObject *members = python_attribute(module, kind);
    while (python_is(members, py.PyDict_Type) && py.PyDict_Next(members, next, name, tensor))
        if (*tensor != py._Py_NoneStruct)
            return true;
    return false;
}

static void add_weight(const char *name, PyObject *weight, void *weights)
{
    (void)name;
    python_put_by_address(weights, weight, weight);
}

/* With an optimizer for each weight, each would have all of the buffers digested again. */
static bool is_trained(PyObject *tree, PyObject *weights)
{
    size_t all = 0, trained = 0;
    PyObject *key, *module, *weight;
    for (ssize_t next = 0; py.PyDict_Next(tree, &next, &key, &module);) {
        for (ssize_t member = 0; next_member(module, "_parameters", &member, &key, &weight); all++)
            trained += python_get_by_address(weights, weight) != NULL;
    }
    return trained > 1 || (trained == 1 && all == 1);
}

static void add_modules_with_buffers(PyObject *tree, PyObject *modules)
{
    PyObject *key, *module, *buffer;
    for (ssize_t next = 0; py.PyDict_Next(tree, &next, &key, &module);) {
        if (!next_member(module, "_buffers", &(ssize_t){0}, &key, &buffer))
            continue;
        PyObject *reference = py.PyWeakref_NewRef(module, NULL);
        python_put_by_address(modules, module, reference);
        py.Py_DecRef(reference);
    }
}

/* A new reference, or NULL. */
static PyObject *find_modules(PyObject *optimizer)
{
    PyObject *modules = py.PyDict_New(), *weights = py.PyDict_New(), *key, *root;
    PyObject *roots = modules_in_scope(python_global("torch.nn.modules.module", "Module"));
    optimizer_visit_weights(optimizer, add_weight, weights);
    for (ssize_t next = 0; roots && py.PyDict_Next(roots, &next, &key, &root);) {
        PyObject *tree = modules_within(root);
        if (tree && is_trained(tree, weights))
            add_modules_with_buffers(tree, modules);
        py.Py_DecRef(tree);
    }
    py.Py_DecRef(roots);
    py.Py_DecRef(weights);
    return modules;
}

static PyObject *forget(PyObject *address, PyObject *reference)
{
    (void)reference;
    if (py.PyDict_DelItem(known, address) != 0 || py.PyDict_DelItem(noted, address) != 0)
        py.PyErr_Clear();
    return python_none();
}

static void get_to_know(PyObject *optimizer)
{
    static PyMethodDef on_death = {"ndbisect_forget", forget, METH_O};
    PyObject *reference = lifetime_reference(optimizer, &on_death);
    PyObject *entry = reference ? py.Py_BuildValue("ON", reference, find_modules(optimizer)) : NULL;
    python_put_by_address(known, optimizer, entry);
    py.Py_DecRef(entry);
    py.Py_DecRef(reference);
}

PyObject *optimizers_note_running(void)
{
    known = known ? known : py.PyDict_New();
    noted = noted ? noted : py.PyDict_New();
    PyObject *optimizer = known && noted ? running_optimizer() : NULL;
    if (!optimizer)
        return NULL;
    if (!python_get_by_address(known, optimizer))
        get_to_know(optimizer);
    python_put_by_address(noted, optimizer, python_get_by_address(known, optimizer));
    return optimizer;
}

/* A new reference; to None if the object is gone, which has no attributes. */
static PyObject *follow(PyObject *reference)
{
    return py.PyObject_CallFunctionObjArgs(reference, NULL);
}

void optimizers_take_noted(void (*visit)(PyObject *optimizer, void *context), void *context)
{
    PyObject *address, *entry;
    if (!noted)
        return;
    for (ssize_t next = 0; py.PyDict_Next(noted, &next, &address, &entry);) {
        PyObject *optimizer = follow(py.PyTuple_GetItem(entry, 0));
        visit(optimizer, context);
        py.Py_DecRef(optimizer);
    }
    py.PyDict_Clear(noted);
}

void optimizer_visit_buffers(PyObject *optimizer, tensor_visitor *visit, void *context)
{
    PyObject *entry = python_get_by_address(known, optimizer), *key, *reference, *buffer;
    for (ssize_t next = 0; entry && py.PyDict_Next(py.PyTuple_GetItem(entry, 1), &next, &key, &reference);) {
        char name[MAX_BUFFER_NAME];
        PyObject *module = follow(reference);
        PyObject *transient = python_attribute(module, "_non_persistent_buffers_set");
        for (ssize_t member = 0; next_member(module, "_buffers", &member, &key, &buffer);)
            if (!python_is(transient, py.PySet_Type) || py.PySequence_Contains(transient, key) == 0)
                visit(python_text(key, name, sizeof name), buffer, context);
        py.Py_DecRef(module);
    }
}
