#include "probes/openmp/bodies.h"

#include "probes/openmp/imports.h"
#include "runtime/handles.h"
#include "runtime/symbols.h"
#include "util/hash.h"
#include "util/patterns.h"

#include <dlfcn.h>
#include <errno.h>
#include <stdlib.h>

static const char *const observed_libraries[] = {
    "libtorch*", "libc10*",     "libfbgemm*", "libdnnl*", "libmkl*",        "*openblas*",
    "libblis*",  "libblas.so*", "liblapack*", "libggml*", "libtensorflow*", "libjax*",
};

static struct handles bodies;

static bool is_internal(const void *function)
{
    Dl_info info;
    return dladdr(function, &info) && info.dli_fname &&
           MATCHES_ANY(observed_libraries, basename(info.dli_fname));
}

/* Wheels bring copies of the runtime, and a body that asks another copy for its share of a loop does all of
 * it. The hook's own choice can be wrong: a region may be a tail call, and a copy may have become global
 * since the body's module was bound. */
static struct hooked_library find_runtime(const struct binding *binding, const void *function)
{
    const void *inside = imported_runtime(function);
    inside = inside ? inside : symbol_for_caller(binding->hook->name, function);
    struct hooked_library runtime = {0};
    if (inside)
        runtime.handle = symbols_library_at(inside, &runtime.path);
    if (!runtime.handle || !hook_find(&runtime, binding->hook->name))
        runtime.handle = binding->library->handle;
    return runtime;
}

static struct body *examine(const struct binding *binding, const void *function)
{
    struct body *body = calloc(1, sizeof *body);
    if (!body)
        return NULL;
    struct hooked_library runtime = find_runtime(binding, function);
    body->function = function;
    body->start_region = hook_find(&runtime, binding->hook->name);
    body->team.number = hook_find(&runtime, "omp_get_thread_num");
    body->team.size = body->team.number ? hook_find(&runtime, "omp_get_num_threads") : NULL;
    body->team.parallel = hook_find(&runtime, "GOMP_parallel");
    body->team.level = hook_find(&runtime, "omp_get_level");
    body->team.most = hook_find(&runtime, "omp_get_max_threads");
    body->internal = is_internal(function);
    body->combines = !body->internal && function_combines(function);
    return body;
}

struct body *body_of(const struct binding *binding, const void *function)
{
    struct body *_Atomic *slot =
        handle_keep(&bodies, hash_pointer((uintptr_t)binding, function) | 1, sizeof *slot);
    if (slot && !*slot) {
        int saved_errno = errno;
        struct body *body = examine(binding, function), *none = NULL;
        if (!atomic_compare_exchange_strong(slot, &none, body))
            free(body);
        errno = saved_errno;
    }
    return slot ? *slot : NULL;
}
