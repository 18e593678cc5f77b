#include "imports.h"

#include "wrapping.h"

#include <string.h>

enum {
    MAX_WATCHERS = 4,
    MAX_MODULE_NAME = 128
};

typedef PyObject *executor(PyObject *self, PyObject *module);

static import_watcher *watchers[MAX_WATCHERS];
static int watcher_count;
static executor *real_exec_dynamic, *real_exec_builtin;

static PyObject *announce(PyObject *result, PyObject *module)
{
    struct python_visit visit;
    if (!result || !python_is(module, py.PyModule_Type) || !python_enter(&visit, false))
        return result;
    char name[MAX_MODULE_NAME];
    python_text(python_attribute(module, "__name__"), name, sizeof name);
    for (int i = 0; i < watcher_count; i++)
        watchers[i](name, module);
    python_leave(&visit);
    return result;
}

static PyObject *exec_dynamic(PyObject *self, PyObject *module)
{
    return announce(real_exec_dynamic(self, module), module);
}

static PyObject *exec_builtin(PyObject *self, PyObject *module)
{
    return announce(real_exec_builtin(self, module), module);
}

void imports_watch(import_watcher *watcher)
{
    if (watcher_count < MAX_WATCHERS)
        watchers[watcher_count++] = watcher;
    python_wrap_function(python_global("_imp", "exec_dynamic"), METH_O, exec_dynamic, &real_exec_dynamic);
    python_wrap_function(python_global("_imp", "exec_builtin"), METH_O, exec_builtin, &real_exec_builtin);
}

static int on_audit_event(const char *event, PyObject *arguments, void *data)
{
    (void)arguments;
    struct loading_watch *watch = data;
    struct python_visit visit;
    if (watch->done || watch->busy || strcmp(event, "exec") != 0 || !python_enter(&visit, false))
        return 0;
    watch->busy = true;
    watch->done = watch->act();
    watch->busy = false;
    python_leave(&visit);
    return 0;
}

bool loading_watch(struct loading_watch *watch)
{
    struct python_visit visit;
    if (!watch->watched && python_bind() && python_enter(&visit, false)) {
        watch->watched = py.PySys_AddAuditHook(on_audit_event, watch) == 0;
        python_leave(&visit);
    }
    return watch->watched;
}

bool loading_finished(const char *module)
{
    PyObject *running = python_attribute(python_global(module, "__spec__"), "_initializing");
    return running && !py.PyObject_IsTrue(running);
}
