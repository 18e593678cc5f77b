/* Runs patches.py as the interpreter starts, before any of the program's code. */
#include "pins.h"
#include "probes/pins/pins_python.h"
#include "probes/python/files.h"
#include "probes/python/wrapping.h"
#include "probes/system/system.h"
#include "runtime/runtime.h"
#include "util/embed.h"
#include "util/text.h"

#define MODULE "_ndbisect_pins"

EMBED_TEXT(pins_source, "probes/pins/patches.py");

static PyObject *draw(PyObject *self, PyObject *purpose)
{
    (void)self;
    const char *text = py.PyUnicode_AsUTF8(purpose);
    return text ? py.Py_BuildValue("K", (unsigned long long)pinned_draw(text)) : NULL;
}

static PyObject *fixed_seed(PyObject *self, PyObject *arguments)
{
    (void)self;
    unsigned long long seed;
    return py.PyArg_ParseTuple(arguments, "K", &seed)
               ? py.Py_BuildValue("K", (unsigned long long)pin_seed(seed))
               : NULL;
}

static PyObject *keeps_house(PyObject *self, PyObject *file)
{
    (void)self;
    const char *text = py.PyUnicode_AsUTF8(file);
    return text ? py.PyBool_FromLong(interpreter_keeps_house(text)) : NULL;
}

static PyObject *fill_arrays(PyObject *self, PyObject *capsule)
{
    (void)self;
    void *const *api = py.PyCapsule_GetPointer(capsule, NULL);
    if (api)
        pin_memory_numpy(api);
    return py.PyErr_Occurred() ? NULL : python_none();
}

static int (*real_initialize)(PyObject *self, PyObject *arguments, PyObject *keywords);

static int initialize_fixed(PyObject *self, PyObject *arguments, PyObject *keywords)
{
    PyObject *fixed = python_global(MODULE, "fixed");
    if (!fixed || py.PyTuple_Size(arguments) != 1)
        return real_initialize(self, arguments, keywords);
    PyObject *changed = py.Py_BuildValue("(N)", py.PyObject_Call(fixed, arguments, NULL));
    int result = changed ? real_initialize(self, changed, keywords) : -1;
    py.Py_DecRef(changed);
    return result;
}

/* For a compiled class, which Python cannot patch. */
static PyObject *fix_first_argument(PyObject *self, PyObject *type)
{
    (void)self;
    python_wrap_slot(type, SLOT_INIT, initialize_fixed, &real_initialize);
    return python_none();
}

static PyMethodDef functions[] = {{"draw", draw, METH_O},
                                  {"fixed_seed", fixed_seed, METH_VARARGS},
                                  {"keeps_house", keeps_house, METH_O},
                                  {"fill_arrays", fill_arrays, METH_O},
                                  {"fix_first_argument", fix_first_argument, METH_O},
                                  {NULL}};

static void run_patches(void)
{
    const struct pins *pins = pinned();
    PyObject *values =
        py.Py_BuildValue("(iiiliil)", pins->entropy, pins->clock, pins->listings, pins->reversed,
                         pins->memory, pins->deterministic, pins->thread_count);
    PyObject *module = py.PyImport_AddModule(MODULE), *globals = module ? py.PyModule_GetDict(module) : NULL;
    bool ready = globals && py.PyModule_AddFunctions(module, functions) == 0 && values &&
                 py.PyDict_SetItemString(globals, "PINS", values) == 0;
    if (!ready || !files_run_own(pins_source, globals))
        runtime_warn("the pins do not reach this Python");
    py.Py_DecRef(values);
}

static int on_audit_event(const char *event, PyObject *arguments, void *unused)
{
    (void)arguments, (void)unused;
    static bool patched;
    struct python_visit visit;
    if (strcmp(event, "import") != 0 && !starts_with(event, "cpython.run_"))
        return 0;
    /* The program may have set its own, for the library that it is about to import. */
    pin_variables();
    if (!patched && python_enter(&visit, false)) {
        patched = true;
        run_patches();
        python_leave(&visit);
    }
    return 0;
}

void pin_python_start(void)
{
    if (python_bind())
        py.PySys_AddAuditHook(on_audit_event, NULL);
}
