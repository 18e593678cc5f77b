#include "probes/pytorch/hooks.h"

#include "probes/python/api.h"
#include "probes/pytorch/observer.h"
#include "probes/pytorch/region.h"
#include "probes/pytorch/summary.h"
#include "util/hash.h"

#include <string.h>

typedef PyObject *wrapper(PyObject *original, PyObject *arguments, PyObject *keywords);

struct python_hook {
    const char *module, *class, *function; /* `class` is NULL for a function of the module */
    wrapper *call;
    PyMethodDef definition;
    PyObject *owner, *original; /* NULL until it is wrapped */
};

static wrapper call_compiler, call_muted, call_optimizer;

static struct python_hook hooks[] = {
    {"torch._inductor.output_code", "CompiledFxGraph", "__call__", region_call},
    {"torch._inductor.codecache", "CompiledFxGraph", "__call__", region_call},
    {"torch.export.pt2_archive._package", "AOTICompiledModel", "__call__", region_call_package},
    {"torch._inductor.package.package", "AOTICompiledModel", "__call__", region_call_package},
    {"torch._tensor", "Tensor", "_reduce_ex_internal", region_call_pickle},
    {"torch._dynamo.convert_frame", NULL, "_compile", call_compiler},
    /* A backward graph is compiled when it is first run. */
    {"torch._inductor.compile_fx", NULL, "_compile_fx_inner", call_compiler},
    {"torch._inductor.compile_fx", NULL, "fx_codegen_and_compile", call_compiler},
    /* An autotuner launches a kernel as often as its clock allows. */
    {"torch._inductor.runtime.triton_heuristics", "CachingAutotuner", "bench", call_muted},
    {"triton.runtime.autotuner", "Autotuner", "_bench", call_muted},
    {"keras.src.optimizers.base_optimizer", "BaseOptimizer", "apply", call_optimizer},
    {"torch.autograd", NULL, "_make_grads", summary_call_backward},
};

/* Dynamo cannot follow a call through C, and would split its graph there. */
static void unwrap_optimizers(void)
{
    for (struct python_hook *hook = hooks; hook < hooks + COUNT_OF(hooks); hook++) {
        if (hook->call != call_optimizer)
            continue;
        if (hook->original && py.PyObject_SetAttrString(hook->owner, hook->function, hook->original) != 0)
            py.PyErr_Clear();
        hook->call = NULL;
    }
}

static PyObject *call_muted(PyObject *original, PyObject *arguments, PyObject *keywords)
{
    observer_mute();
    PyObject *result = py.PyObject_Call(original, arguments, keywords);
    observer_unmute();
    return result;
}

static PyObject *call_compiler(PyObject *original, PyObject *arguments, PyObject *keywords)
{
    unwrap_optimizers();
    return call_muted(original, arguments, keywords);
}

static PyObject *call_optimizer(PyObject *original, PyObject *arguments, PyObject *keywords)
{
    observer_enter_step();
    PyObject *result = py.PyObject_Call(original, arguments, keywords);
    observer_leave_step();
    return result;
}

static PyObject *find_owner(const struct python_hook *hook)
{
    if (hook->class)
        return python_global(hook->module, hook->class);
    if (!python_global(hook->module, hook->function))
        return NULL;
    return py.PyDict_GetItemString(py.PyImport_GetModuleDict(), hook->module);
}

/* A class can be reached through two modules. */
static bool is_wrapped(const PyObject *owner, const char *function)
{
    for (struct python_hook *hook = hooks; hook < hooks + COUNT_OF(hooks); hook++)
        if (hook->owner == owner && strcmp(hook->function, function) == 0)
            return true;
    return false;
}

static void wrap(struct python_hook *hook, PyObject *owner)
{
    bool wrapped = is_wrapped(owner, hook->function);
    py.Py_IncRef(owner);
    hook->owner = owner;
    if (wrapped)
        return;
    hook->definition = (PyMethodDef){hook->function, (void *)hook->call, METH_VARARGS | METH_KEYWORDS, NULL};
    hook->original = py.PyObject_GetAttrString(owner, hook->function);
    PyObject *function =
        hook->original ? py.PyCFunction_NewEx(&hook->definition, hook->original, NULL) : NULL;
    PyObject *replacement = function && hook->class ? py.PyInstanceMethod_New(function) : function;
    bool replaced = replacement && py.PyObject_SetAttrString(owner, hook->function, replacement) == 0;
    py.PyErr_Clear();
    if (!replaced && (hook->call == region_call || hook->call == region_call_package))
        probe_failed("pytorch", "this version's compiled regions cannot be observed");
}

/* An audit hook leaves no mark on the program, as an entry in sys.meta_path would. Inductor runs the code
 * that it generates through exec, so a region cannot be called before it is wrapped. */
static int on_audit_event(const char *event, PyObject *arguments, void *data)
{
    (void)arguments;
    (void)data;
    struct python_visit visit;
    if ((strcmp(event, "exec") != 0 && strcmp(event, "import") != 0) || !python_enter(&visit, false))
        return 0;
    for (struct python_hook *hook = hooks; hook < hooks + COUNT_OF(hooks); hook++) {
        PyObject *owner = hook->call && !hook->owner ? find_owner(hook) : NULL;
        if (owner)
            wrap(hook, owner);
    }
    python_leave(&visit);
    return 0;
}

void hooks_start(void *handle)
{
    struct python_visit visit;
    bool started = false;
    for (struct python_hook *hook = hooks; hook < hooks + COUNT_OF(hooks); hook++)
        if (hook->call == summary_call_backward && probe_detail() != DETAIL_STEP)
            hook->call = NULL;
    if (python_bind() && region_prepare(handle) && python_enter(&visit, false)) {
        started = py.PySys_AddAuditHook(on_audit_event, NULL) == 0;
        python_leave(&visit);
    }
    if (!started)
        probe_failed("pytorch", "torch.compile cannot be observed in this interpreter");
}
