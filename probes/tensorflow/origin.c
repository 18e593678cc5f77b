#include "probes/tensorflow/origin.h"

#include "probes/python/files.h"
#include "probes/python/intern.h"
#include "probes/tensorflow/stack.h"
#include "runtime/probe.h"

#include <string.h>

enum {
    NAME_SIZE = 256
};

static char *local_text(PyObject *locals, const char *name, char *text, size_t size)
{
    PyObject *value = python_lookup(locals, py.Py_BuildValue("s", name));
    python_text(value, text, size);
    py.Py_DecRef(value);
    return text;
}

static void read_forward_op(PyObject *frame, struct caller *caller)
{
    char type[NAME_SIZE];
    PyObject *locals = py.PyObject_GetAttrString(frame, "f_locals");
    if (*local_text(locals, "op_name", type, sizeof type) && !strstr(type, "__"))
        caller->origin.forward = intern_text(type);
    local_text(locals, "forward_pass_name_scope", caller->scope, sizeof caller->scope);
    py.Py_DecRef(locals);
}

static enum training read_training(PyObject *frame)
{
    PyObject *locals = py.PyObject_GetAttrString(frame, "f_locals");
    PyObject *trainable = python_lookup(locals, py.Py_BuildValue("s", "trainable"));
    enum training training = TRAINING_UNKNOWN;
    if (trainable)
        training = py.PyObject_IsTrue(trainable) > 0 ? TRAINING_ON : TRAINING_OFF;
    py.Py_DecRef(trainable);
    py.Py_DecRef(locals);
    return training;
}

/* Returns whether AutoGraph's code or another thread's is on the stack. */
static bool read_roles(struct caller *caller)
{
    bool indirect = false;
    enum role innermost = ROLE_NONE;
    struct stack stack;
    for (stack_begin(&stack); stack.frame; stack_next(&stack)) {
        enum role role = stack.role;
        if (role == ROLE_GENERATED || role == ROLE_MERGING) {
            indirect = true;
        } else if (role == ROLE_NEW_VARIABLE) {
            if (!caller->new_variable)
                caller->new_variable = read_training(stack.frame);
        } else if (role == ROLE_DATASET) {
            caller->in_dataset = true;
        } else if (role == ROLE_SEEDING) {
            caller->seeding = true;
        } else if (!innermost) {
            innermost = role;
            if (role == ROLE_GRADIENT_OF_OP)
                read_forward_op(stack.frame, caller);
        }
    }
    if (innermost == ROLE_GRADIENT_OF_OP || innermost == ROLE_BACKWARD)
        caller->origin.phase = PHASE_BACKWARD;
    else if (innermost == ROLE_OPTIMIZER)
        caller->origin.phase = PHASE_OPTIMIZER;
    return indirect;
}

/* TensorFlow's dict from a generated (file, line) to the original (file, line, function), or NULL. */
static PyObject *source_map(unsigned long thread_number)
{
    PyObject *stacks = python_global("tensorflow.python.util.tf_stack", "_source_mapper_stacks");
    PyObject *thread = py.Py_BuildValue("k", thread_number);
    PyObject *mappers =
        thread && python_is(stacks, py.PyDict_Type) ? py.PyDict_GetItem(stacks, thread) : NULL;
    py.Py_DecRef(thread);
    if (!python_is(mappers, py.PyList_Type) || py.PyList_Size(mappers) == 0)
        return NULL;
    PyObject *map = python_attribute(py.PyList_GetItem(mappers, py.PyList_Size(mappers) - 1), "_cached_map");
    return python_is(map, py.PyDict_Type) ? map : NULL;
}

static void add_frame(struct call_site *site, PyObject *path, PyObject *globals, const char *function,
                      int line)
{
    if (!python_is(path, py.PyUnicode_Type))
        return;
    struct source_file file = files_identify(path, globals);
    if (file.name && (file.user || site->frame_count == 0) && (function = intern_text(function)))
        site_add_frame(site, file.name, function, line, file.user);
}

static void add_original_frame(struct call_site *site, PyObject *frame, PyObject *map)
{
    char function[NAME_SIZE];
    PyObject *code = py.PyFrame_GetCode(frame);
    PyObject *path = py.PyObject_GetAttrString(code, "co_filename");
    PyObject *globals = path ? py.PyObject_GetAttrString(frame, "f_globals") : NULL;
    int line = py.PyFrame_GetLineNumber(frame);
    PyObject *original = globals ? python_lookup(map, py.Py_BuildValue("(Oi)", path, line)) : NULL;
    if (original && py.PyTuple_Size(original) == 3)
        add_frame(site, py.PyTuple_GetItem(original, 0), globals,
                  python_text(py.PyTuple_GetItem(original, 2), function, sizeof function),
                  (int)py.PyLong_AsLongLong(py.PyTuple_GetItem(original, 1)));
    else if (globals)
        add_frame(site, path, globals, python_attribute_text(code, "co_name", function, sizeof function),
                  line);
    py.PyErr_Clear();
    py.Py_DecRef(original);
    py.Py_DecRef(globals);
    py.Py_DecRef(path);
    py.Py_DecRef(code);
}

/* The site as it would be had AutoGraph not rewritten the program's functions, nor a strategy split its
 * stack. */
static const struct call_site *original_site(const struct call_site *generated)
{
    struct call_site site;
    memset(&site, 0, sizeof site); /* interning compares the padding too */
    site.layer = generated->layer;
    struct stack stack;
    for (stack_begin(&stack); stack.frame && site.frame_count < CALL_SITE_MAX_FRAMES; stack_next(&stack))
        add_original_frame(&site, stack.frame,
                           stack.role == ROLE_GENERATED ? source_map(stack.thread) : NULL);
    stack_end(&stack);
    return intern_bytes(&site, sizeof site, NULL);
}

void caller_here(struct caller *caller)
{
    caller->origin = (struct origin){.phase = PHASE_FORWARD};
    caller->new_variable = TRAINING_UNKNOWN;
    caller->in_dataset = caller->seeding = false;
    caller->scope[0] = '\0';
    struct python_visit visit;
    if (!python_bind() || !py.PyGILState_GetThisThreadState() || !python_enter(&visit, true))
        return;
    call_sites_prepare();
    caller->origin.site = script_site_here(true);
    if (read_roles(caller) && caller->origin.site)
        caller->origin.site = original_site(caller->origin.site);
    python_leave(&visit);
}
