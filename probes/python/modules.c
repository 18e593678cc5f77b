#include "modules.h"

#include "functions.h"
#include "lifetimes.h"
#include "python.h"

#include <stdio.h>
#include <string.h>

/* Modules can be shared, and can even hold their ancestors. */
enum {
    MAX_TREE_DEPTH = 32,
    MAX_MODULES_SEARCHED = 200000,
    MAX_ITEMS_SEARCHED = 32
};

struct search {
    PyObject *wanted;
    int budget;
    PyObject *ancestors[MAX_TREE_DEPTH];
    PyObject *keys[MAX_TREE_DEPTH];
};

/* The length of the path in `keys`, or 0. A module's own children come before their descendants. */
static int search_below(struct search *search, PyObject *parent, int depth)
{
    if (depth == MAX_TREE_DEPTH || search->budget-- <= 0)
        return 0;
    for (int i = 0; i < depth; i++)
        if (search->ancestors[i] == parent)
            return 0;
    search->ancestors[depth] = parent;

    PyObject *children = python_attribute(parent, "_modules");
    if (!python_is(children, py.PyDict_Type))
        return 0;
    PyObject *child;
    for (ssize_t next = 0; py.PyDict_Next(children, &next, &search->keys[depth], &child);)
        if (child == search->wanted)
            return depth + 1;
    for (ssize_t next = 0; py.PyDict_Next(children, &next, &search->keys[depth], &child);) {
        int length = search_below(search, child, depth + 1);
        if (length)
            return length;
    }
    return 0;
}

bool modules_append_path(PyObject *parent, PyObject *module, char name[MAX_LAYER_NAME])
{
    if (parent == module)
        return true;
    struct search search = {.wanted = module, .budget = MAX_MODULES_SEARCHED};
    int length = search_below(&search, parent, 0);
    for (int i = 0; i < length; i++) {
        char key[MAX_LAYER_NAME];
        size_t used = strlen(name);
        snprintf(name + used, MAX_LAYER_NAME - used, ".%s", python_text(search.keys[i], key, sizeof key));
    }
    return length > 0;
}

/* A new dict, or NULL. Asking for f_locals instead would leave the frame with a copy that keeps tensors
 * alive. */
static PyObject *local_variables(const struct python_frame *frame)
{
    static const char *const groups[] = {"co_varnames", "co_cellvars", "co_freevars"};
    PyObject *variables = py.PyDict_New();
    int slot = 0;
    for (size_t group = 0; variables && group < sizeof groups / sizeof *groups; group++) {
        PyObject *names = py.PyObject_GetAttrString(frame_code(frame), groups[group]);
        if (!names)
            break;
        for (ssize_t i = 0; i < py.PyTuple_Size(names); i++) {
            PyObject *name = py.PyTuple_GetItem(names, i);
            if (py.minor_version >= LIGHT_FRAMES_VERSION && py.PyDict_GetItem(variables, name))
                continue;
            PyObject *value = frame_variable(frame, slot++);
            if (py.PyDict_SetItem(variables, name, value ? value : py._Py_NoneStruct) != 0) {
                py.Py_DecRef(variables);
                variables = NULL;
                break;
            }
        }
        py.Py_DecRef(names);
    }
    return variables;
}

/* With a `container_type`, looks for a variable of that type that holds the module; else for the module
 * itself. */
static bool name_in_scope(PyObject *scope, PyObject *module, PyObject *container_type, char *name)
{
    PyObject *key, *value;
    for (ssize_t next = 0; scope && py.PyDict_Next(scope, &next, &key, &value);) {
        if (container_type ? !python_is(value, container_type) : value != module)
            continue;
        python_text(key, name, MAX_LAYER_NAME);
        bool telling = name[strspn(name, "_")] && strcmp(name, "self") != 0;
        if (telling && modules_append_path(value, module, name))
            return true;
    }
    return false;
}

static bool name_in_frame(const struct python_frame *frame, PyObject *module, PyObject *module_type,
                          char *name)
{
    PyObject *locals = local_variables(frame);
    PyObject *self = locals ? py.PyDict_GetItemString(locals, "self") : NULL;
    PyObject *scopes[] = {locals, python_attributes(self), frame_globals(frame)};
    const size_t count = sizeof scopes / sizeof *scopes;
    bool found = false;
    for (size_t i = 0; !found && i < 2 * count; i++)
        found = name_in_scope(scopes[i % count], module, i < count ? NULL : module_type, name);
    py.Py_DecRef(locals);
    return found;
}

void modules_name_root(PyObject *module, PyObject *module_type, const struct python_frame *frame,
                       char name[MAX_LAYER_NAME])
{
    /* The true root may have been entered by a method such as forward() or generate(). */
    PyObject *root = module;
    const struct python_frame *root_frame = frame;
    for (; frame; frame = frame_caller(frame)) {
        PyObject *locals = local_variables(frame);
        PyObject *self = locals ? py.PyDict_GetItemString(locals, "self") : NULL;
        name[0] = '\0';
        if (python_is(self, module_type) && modules_append_path(self, root, name)) {
            root = self;
            root_frame = frame;
        }
        py.Py_DecRef(locals);
    }

    const char *known = lifetime_name(root);
    bool named = false;
    for (frame = root_frame; frame && !known && !named; frame = frame_caller(frame)) {
        const struct function *function = function_in(frame);
        named = function && function->user && name_in_frame(frame, root, module_type, name);
    }
    if (!named)
        snprintf(name, MAX_LAYER_NAME, "%s", known ? known : class_name(root));
    modules_append_path(root, module, name);
}

static void add_if_module(PyObject *modules, PyObject *value, PyObject *module_type)
{
    if (python_is(value, module_type))
        python_put_by_address(modules, value, value);
}

static void add_items(PyObject *modules, PyObject *holder, PyObject *module_type)
{
    bool list = python_is(holder, py.PyList_Type), dict = python_is(holder, py.PyDict_Type);
    ssize_t next = 0, size = list                                 ? py.PyList_Size(holder)
                             : python_is(holder, py.PyTuple_Type) ? py.PyTuple_Size(holder)
                                                                  : 0;
    for (ssize_t i = 0; i < size && i < MAX_ITEMS_SEARCHED; i++)
        add_if_module(modules, (list ? py.PyList_GetItem : py.PyTuple_GetItem)(holder, i), module_type);
    PyObject *key, *value;
    for (int i = 0; dict && i < MAX_ITEMS_SEARCHED && py.PyDict_Next(holder, &next, &key, &value); i++)
        add_if_module(modules, value, module_type);
}

static void add_scope(PyObject *modules, PyObject *scope, PyObject *module_type)
{
    PyObject *key, *value;
    for (ssize_t next = 0; scope && py.PyDict_Next(scope, &next, &key, &value);) {
        add_if_module(modules, value, module_type);
        add_items(modules, value, module_type);
    }
}

PyObject *modules_in_scope(PyObject *module_type)
{
    if (!python_frames_readable() || !python_is(module_type, py.PyType_Type))
        return NULL;
    PyObject *modules = py.PyDict_New();
    for (const struct python_frame *frame = frame_innermost(py.PyGILState_GetThisThreadState()); frame;
         frame = frame_caller(frame)) {
        const struct function *function = function_in(frame);
        PyObject *locals = local_variables(frame);
        add_scope(modules, locals, module_type);
        add_scope(modules, python_attributes(locals ? py.PyDict_GetItemString(locals, "self") : NULL),
                  module_type);
        if (function && function->user)
            add_scope(modules, frame_globals(frame), module_type);
        py.Py_DecRef(locals);
    }
    return modules;
}

static void add_tree(PyObject *modules, PyObject *module, int depth)
{
    if (depth == MAX_TREE_DEPTH || python_get_by_address(modules, module) ||
        !python_put_by_address(modules, module, module))
        return;
    PyObject *children = python_attribute(module, "_modules"), *key, *child;
    for (ssize_t next = 0;
         python_is(children, py.PyDict_Type) && py.PyDict_Next(children, &next, &key, &child);)
        add_tree(modules, child, depth + 1);
}

PyObject *modules_within(PyObject *root)
{
    PyObject *modules = py.PyDict_New();
    add_tree(modules, root, 0);
    return modules;
}
