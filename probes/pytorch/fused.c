#include "probes/pytorch/fused.h"

#include "probes/python/files.h"
#include "probes/python/functions.h"
#include "probes/python/intern.h"
#include "probes/python/python.h"
#include "probes/pytorch/fused_python.h"
#include "probes/pytorch/operands.h"
#include "probes/pytorch/region.h"
#include "probes/pytorch/thread.h"
#include "util/embed.h"
#include "util/hash.h"

#include <string.h>

EMBED_TEXT(fused_source, "probes/pytorch/python/kernels.py");

static const struct torch_operator generated = {.name = GENERATED_KERNEL_NAME, .generator = -1};

static _Thread_local struct inside {
    Py_buffer table; /* a site for each generated line */
    const struct record *record;
    struct unit unit;
} inside;

static const struct call_site *site_of_line(int line)
{
    const struct call_site *site = NULL;
    if (line >= 0 && (size_t)line < (size_t)inside.table.len / sizeof site)
        memcpy(&site, (const char *)inside.table.buf + (size_t)line * sizeof site, sizeof site);
    return site ? site : this_thread.unit.info.site;
}

/* Where the generated code is, which has let go of the interpreter's lock to call an op. */
static int generated_line(void)
{
    const PyThreadState *thread = python_frames_readable() ? py.PyGILState_GetThisThreadState() : NULL;
    for (const struct python_frame *frame = thread ? frame_innermost(thread) : NULL; frame;
         frame = frame_caller(frame)) {
        const struct function *function = function_in(frame);
        if (function && strcmp(function->file, INDUCTOR_FILE) == 0)
            return py.PyCode_Addr2Line(frame_code(frame), frame_position(frame));
    }
    return -1;
}

static void end_evidence(struct unit *unit)
{
    context_describe(&this_thread.context, &unit->info, false, false);
    unit->info.kind = OP_REPLAYED;
    unit_end(unit);
}

/* make_site([(file, function, line), ...]), from the inside out. */
static PyObject *make_site(PyObject *self, PyObject *frames)
{
    (void)self;
    struct call_site site;
    memset(&site, 0, sizeof site);
    if (!files_add_user_frames(&site, frames))
        return NULL;
    return py.PyLong_FromVoidPtr(site.frame_count ? intern_bytes(&site, sizeof site, NULL) : NULL);
}

/* record(kernel, generated line, written, [(name, tensor), ...]) */
static PyObject *record_kernel(PyObject *self, PyObject *arguments)
{
    (void)self;
    const char *kernel;
    int line, written;
    PyObject *buffers;
    if (!py.PyArg_ParseTuple(arguments, "sipO", &kernel, &line, &written, &buffers))
        return NULL;
    if (!this_thread.in_region || this_thread.muted || inside.record)
        return python_none();
    struct unit unit;
    unit_begin(&unit, &generated, site_of_line(line));
    unit.info.kernel = kernel;
    for (ssize_t i = 0; i < py.PyList_Size(buffers); i++) {
        PyObject *buffer = py.PyList_GetItem(buffers, i);
        const char *name = py.PyUnicode_AsUTF8(py.PyTuple_GetItem(buffer, 0));
        struct tensor_impl *tensor = region_tensor(py.PyTuple_GetItem(buffer, 1));
        if (name && tensor && tensor_sort(tensor) == TENSOR_REAL && tensor_on_cpu(tensor))
            tensor_add(unit.op, name, tensor, written ? OPERAND_WRITTEN : 0);
    }
    py.PyErr_Clear();
    end_evidence(&unit);
    return python_none();
}

/* kernels.py's `prepare`, or NULL. */
static PyObject *load(void)
{
    static PyMethodDef functions[] = {{"make_site", make_site, METH_O},
                                      {"record", record_kernel, METH_VARARGS}};
    PyObject *globals = py.PyDict_New();
    bool working = globals != NULL;
    for (size_t i = 0; working && i < COUNT_OF(functions); i++) {
        PyObject *function = py.PyCFunction_NewEx(&functions[i], NULL, NULL);
        working = function && py.PyDict_SetItemString(globals, functions[i].name, function) == 0;
        py.Py_DecRef(function);
    }
    return working && files_run_own(fused_source, globals) ? py.PyDict_GetItemString(globals, "prepare")
                                                           : NULL;
}

/* A region whose code cannot be read is still recorded as a whole. */
bool fused_enter(PyObject *graph)
{
    static PyObject *prepare;
    static bool failed;
    if (!prepare && !failed) {
        prepare = load();
        failed = !prepare;
    }
    probe_mute_inflows(true);
    PyObject *plan = prepare ? py.PyObject_CallFunctionObjArgs(prepare, graph, NULL) : NULL;
    probe_mute_inflows(false);
    PyObject *table = plan ? py.PyTuple_GetItem(plan, 0) : NULL;
    bool updates = plan && py.PyObject_IsTrue(py.PyTuple_GetItem(plan, 1)) > 0;
    if (!python_is(table, py.PyBytes_Type) || py.PyObject_GetBuffer(table, &inside.table, 0) != 0)
        inside.table.obj = NULL;
    this_thread.in_region = inside.table.obj != NULL;
    py.Py_DecRef(plan);
    if (py.PyErr_Occurred() && py.PyErr_ExceptionMatches(*py.PyExc_KeyboardInterrupt))
        py.PyErr_SetInterrupt();
    py.PyErr_Clear();
    return updates;
}

void fused_leave(void)
{
    if (this_thread.in_region)
        py.PyBuffer_Release(&inside.table);
    this_thread.in_region = false;
}

void fused_start_op(const struct record *record, const struct torch_operator *op,
                    const struct value *arguments)
{
    if (inside.record)
        unit_add_child(&inside.unit, op, arguments);
    if (inside.record || this_thread.muted || op->treatment != TREAT_RECORD || op->kind != OP_COMPUTE ||
        operands_sort(op, arguments) != TENSOR_REAL || operands_any(op, arguments, tensor_on_gpu))
        return;
    inside.record = record;
    unit_begin(&inside.unit, op, site_of_line(generated_line()));
    operands_add_arguments(&inside.unit, op, arguments);
}

struct unit *fused_unit(const struct record *record)
{
    return inside.record == record ? &inside.unit : NULL;
}

void fused_end_op(void)
{
    end_evidence(&inside.unit);
    inside.record = NULL;
}
