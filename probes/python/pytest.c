#include "pytest.h"

#include "api.h"
#include "files.h"
#include "imports.h"
#include "probes/python/pytest_plugin.h"
#include "runtime/probe.h"
#include "runtime/symbols.h"
#include "util/embed.h"

#include <dlfcn.h>
#include <stdatomic.h>
#include <string.h>

#define MODULE "_ndbisect_pytest"

EMBED_TEXT(pytest_plugin_source, "probes/python/pytest_plugin.py");

static atomic_bool offered;

static PyObject *mark(PyObject *self, PyObject *arguments)
{
    (void)self;
    int begins;
    const char *name, *facts;
    if (!py.PyArg_ParseTuple(arguments, "pyy", &begins, &name, &facts))
        return NULL;
    probe_mark(begins, name, facts);
    return python_none();
}

/* torch.get_num_threads would set up the thread pools. */
static PyObject *threads(PyObject *self, PyObject *nothing)
{
    (void)self, (void)nothing;
    static int (*most)(void);
    if (!most)
        most = symbol_in(RTLD_DEFAULT, "omp_get_max_threads");
    return py.Py_BuildValue("i", most ? most() : 0);
}

bool pytest_is_loading(const char *path)
{
    return !offered && strstr(path, "/_pytest/");
}

void pytest_offer_plugin(void)
{
    static PyMethodDef functions[] = {{"mark", mark, METH_VARARGS}, {"threads", threads, METH_NOARGS}, {0}};
    if (!loading_finished("_pytest.config") || atomic_exchange(&offered, true))
        return;
    PyObject *module = py.PyImport_AddModule(MODULE), *globals = module ? py.PyModule_GetDict(module) : NULL;
    if (globals && py.PyModule_AddFunctions(module, functions) == 0)
        files_run_own(pytest_plugin_source, globals);
}
