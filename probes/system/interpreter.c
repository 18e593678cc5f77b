/* Joins a Python program as it starts, and tells what its threads are about. */
#include "probes/python/functions.h"
#include "probes/python/imports.h"
#include "probes/python/pytest.h"
#include "probes/python/python.h"
#include "probes/python/shutdown.h"
#include "probes/python/wrapping.h"
#include "system.h"
#include "util/hash.h"
#include "util/text.h"

#include <stdatomic.h>

enum {
    MAX_FILE_NAME = 64
};

/* What these draw goes into names, keys and waits. */
static const char *const housekeepers[] = {
    "tempfile.py", "uuid.py", "secrets.py",  "multiprocessing/", "email/",
    "http/",       "urllib",  "requests/",   "botocore/",        "filelock/",
    "wandb/",      "mlflow/", "sentry_sdk/", "jupyter_client/",  "torch/multiprocessing/",
};

static atomic_bool joined;
static PyObject *(*real_urandom)(PyObject *self, PyObject *size);

/* Until `site` is done, the path is not whole. */
static bool still_starting(PyObject *frame)
{
    char file[MAX_FILE_NAME] = "";
    for (py.Py_IncRef(frame); frame;) {
        PyObject *code = py.PyFrame_GetCode(frame), *caller = py.PyFrame_GetBack(frame);
        PyObject *name = caller ? NULL : py.PyObject_GetAttrString(code, "co_filename");
        python_text(name, file, sizeof file);
        py.Py_DecRef(name);
        py.Py_DecRef(code);
        py.Py_DecRef(frame);
        frame = caller;
    }
    return starts_with(file, "<frozen ") && !starts_with(file, "<frozen runpy");
}

/* What `site` runs last. It may seed, draw or fork as the program would. */
static bool is_customization(const char *path)
{
    return starts_with(basename(path), "sitecustomize.") || starts_with(basename(path), "usercustomize.");
}

/* Some builds of Python get their entropy by a system call of their own. */
static PyObject *urandom(PyObject *self, PyObject *size)
{
    unsigned mark = entropy_filling();
    PyObject *bytes = real_urandom(self, size);
    entropy_filled(mark);
    if (bytes)
        entropy_read("os.urandom", NULL);
    return bytes;
}

static void imported(const char *name, PyObject *module)
{
    random_imported(name, module);
    numpy_imported(name, module);
}

static void join(bool program_has_run)
{
    python_frames_prepare();
    if (!python_frames_readable())
        return;
    probe_note("python.generators", "watched");
    imports_watch(imported);
    sets_watch();
    python_wrap_function(python_global("posix", "urandom"), METH_O, urandom, &real_urandom);
    random_imported("_random", py.PyDict_GetItemString(py.PyImport_GetModuleDict(), "_random"));
    if (!program_has_run)
        random_adopt_global();
}

/* The interpreter has let go of its lock only for this call, so it is safe to wait for. A child that is about
 * to exec reads /proc. */
void interpreter_notice(const char *path, const void *caller)
{
    struct visit visit;
    struct python_visit python;
    if ((joined && !pytest_is_loading(path)) || system_caller(caller) != CALLER_INTERPRETER ||
        starts_with(path, "/proc/") || !system_enter(&visit, caller))
        return;
    if (python_bind() && python_running() && py.PyGILState_GetThisThreadState() &&
        python_enter(&python, true)) {
        PyObject *frame = py.PyThreadState_GetFrame(py.PyGILState_GetThisThreadState());
        bool customizing = is_customization(path);
        if ((customizing || !still_starting(frame)) && !atomic_exchange(&joined, true))
            join(frame && !customizing);
        if (pytest_is_loading(path))
            pytest_offer_plugin();
        py.Py_DecRef(frame);
        python_leave(&python);
    }
    system_leave(&visit);
}

bool interpreter_keeps_house(const char *file)
{
    for (size_t i = 0; i < COUNT_OF(housekeepers); i++)
        if (starts_with(file, housekeepers[i]))
            return true;
    return false;
}

static enum python_place place_of(const struct python_frame *frame)
{
    enum python_place place = frame ? PLACE_USER : PLACE_NO_PYTHON;
    for (const struct function *function; frame && (function = function_in(frame)) && !function->user;
         frame = frame_caller(frame)) {
        if (starts_with(function->file, "<frozen importlib") ||
            starts_with(function->file, "<frozen zipimport"))
            return PLACE_IMPORT;
        if (place == PLACE_USER && strcmp(function->file, "random.py") != 0)
            place = interpreter_keeps_house(function->file) ? PLACE_HOUSEKEEPING : PLACE_LIBRARY;
    }
    return place;
}

enum python_place interpreter_place(void)
{
    const PyThreadState *thread = python_frames_readable() ? py.PyGILState_GetThisThreadState() : NULL;
    if (!thread || !shutdown_defer())
        return PLACE_NO_PYTHON;
    enum python_place place = place_of(frame_innermost(thread));
    shutdown_allow();
    return place;
}

bool interpreter_in_user_code(void)
{
    const PyThreadState *thread = python_running() ? py.PyGILState_GetThisThreadState() : NULL;
    const struct python_frame *frame = thread ? frame_innermost(thread) : NULL;
    const struct function *function = frame ? function_in(frame) : NULL;
    return function && function->user;
}

const struct call_site *interpreter_site(void)
{
    struct visit visit;
    if (!system_enter(&visit, NULL))
        return NULL;
    const struct call_site *site = interpreter_place() == PLACE_IMPORT ? NULL : script_site_here(false);
    system_leave(&visit);
    return site;
}

/* A text, which may be a secret, reaches the generator as a number that is too large for this. */
void interpreter_seeded(const char *call, PyObject *seed)
{
    long long number = -1;
    if (type_of(seed) == py.PyLong_Type) {
        number = py.PyLong_AsLongLong(seed);
    } else if (type_of(seed) == py.PyFloat_Type) {
        double real = py.PyFloat_AsDouble(seed);
        number = real >= 0 && real < (double)INT64_MAX ? (long long)real : -1;
    }
    if (number == -1)
        py.PyErr_Clear();
    else
        entropy_seeded(call, (uint64_t)number, 0, NULL);
}
