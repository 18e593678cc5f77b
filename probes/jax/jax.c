/* Finds JAX as Python imports it. XLA exports nothing to interpose, so the probe works from Python's side. */
#include "probes/jax/jax.h"

#include "probes/python/imports.h"
#include "runtime/hooks.h"
#include "runtime/probe.h"

#include <stdio.h>

enum {
    MAX_REASON = 256
};

static void report_exception(void)
{
    PyObject *type, *value, *traceback;
    char text[MAX_REASON], reason[2 * MAX_REASON];
    py.PyErr_Fetch(&type, &value, &traceback);
    PyObject *message = value ? py.PyObject_Str(value) : NULL;
    snprintf(reason, sizeof reason, "this release of JAX is not understood (%s)",
             python_text(message, text, sizeof text));
    probe_failed("jax", reason);
    py.Py_DecRef(message);
    py.Py_DecRef(type);
    py.Py_DecRef(value);
    py.Py_DecRef(traceback);
}

/* `import jax` goes on to import much more after these, and runs nothing meanwhile. */
static bool attach_if_ready(void)
{
    if (!loading_finished("jax") && !(loading_finished("jax._src.api") && loading_finished("jax._src.pjit") &&
                                      loading_finished("jax._src.array") && loading_finished("jax.numpy")))
        return false;
    call_sites_prepare();
    if (!jax_run_embedded())
        report_exception();
    return true;
}

static void on_jaxlib(const char *name)
{
    (void)name;
    static struct loading_watch watch = {attach_if_ready};
    if (probe_recording() && !loading_watch(&watch))
        probe_failed("jax", "JAX cannot be observed in this interpreter");
}

HOOK_NOTICE(PyInit__jax, on_jaxlib);
HOOK_NOTICE(PyInit_xla_extension, on_jaxlib);
