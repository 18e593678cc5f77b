/* The probe's Python modules, built into the library so that they need no path, and no file at run time. */
#include "util/embed.h"
#include "probes/jax/jax.h"
#include "probes/jax/jax_python.h"
#include "probes/python/files.h"
#include "util/hash.h"

#define PACKAGE "_ndbisect_jax"

/* Each imports only those before it. */
#define MODULES(X) X(arrays) X(programs) X(steps) X(records) X(replay) X(observer) X(patches)

#define INCLUDE(name) EMBED_TEXT(jax_source_##name, "probes/jax/python/" #name ".py");
MODULES(INCLUDE)

static const struct {
    const char *name, *source;
} modules[] = {
#define ROW(name) {PACKAGE "." #name, jax_source_##name},
    MODULES(ROW)};

static bool run_module(const char *name, const char *source)
{
    PyObject *module = py.PyImport_AddModule(name);
    PyObject *globals = module ? py.PyModule_GetDict(module) : NULL;
    return globals && py.PyModule_AddStringConstant(module, "__package__", PACKAGE) == 0 &&
           files_run_own(source, globals);
}

bool jax_run_embedded(void)
{
    PyObject *package = py.PyImport_AddModule(PACKAGE);
    PyObject *native = package ? py.PyImport_AddModule(PACKAGE ".native") : NULL;
    bool working =
        native && jax_fill_module(native) && py.PyObject_SetAttrString(package, "native", native) == 0;
    for (size_t i = 0; working && i < COUNT_OF(modules); i++)
        working = run_module(modules[i].name, modules[i].source);
    return working;
}
