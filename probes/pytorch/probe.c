/* Finds libtorch: as Python imports it, or already linked into a C++ program. */
#include "runtime/probe.h"
#include "probes/pytorch/attach.h"
#include "probes/pytorch/library.h"
#include "runtime/symbols.h"

#include <dlfcn.h>
#include <stdatomic.h>
#include <string.h>

/* Any library may have an initModule of its own, so pass on every register that can hold an argument. */
#define ANY_PARAMETERS                                                                                      \
    void *a, void *b, void *c, void *d, void *e, void *f, double s, double t, double u, double v, double w, \
        double x, double y, double z
#define ANY_ARGUMENTS a, b, c, d, e, f, s, t, u, v, w, x, y, z

typedef void *init_function(ANY_PARAMETERS);
PROBE_EXPORT init_function initModule;

static _Atomic(init_function *) torch_init;

/* After a tail call the caller is unknown. It is then an extension module that has just been loaded. */
static init_function *next_definition(const void *caller)
{
    init_function *found = symbol_for_caller("initModule", caller);
    found = found ? found : (init_function *)symbol_anywhere("initModule", torch_init);
    return found ? found : torch_init;
}

static bool is_torch_python(const char *path)
{
    const char *slash = strrchr(path, '/');
    return strncmp(slash ? slash + 1 : path, "libtorch_python", strlen("libtorch_python")) == 0;
}

void *initModule(ANY_PARAMETERS)
{
    init_function *next = next_definition(__builtin_return_address(0));
    Dl_info info;
    if (!next)
        return NULL;
    if (!dladdr(next, &info) || !is_torch_python(info.dli_fname))
        return next(ANY_ARGUMENTS);
    torch_init = next;
    void *module = next(ANY_ARGUMENTS);
    void *handle = module && probe_recording() ? dlopen(info.dli_fname, RTLD_LAZY | RTLD_NOLOAD) : NULL;
    if (handle)
        attach_python(handle);
    return module;
}

static void load(void)
{
    if (library_present(RTLD_DEFAULT))
        attach_native(RTLD_DEFAULT);
}

const struct probe pytorch_probe = {
    .name = "pytorch", .load = load, .forked = attach_forked, .stepped = attach_stepped};
