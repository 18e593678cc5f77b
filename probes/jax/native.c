/* The runtime as a Python module; python/native.pyi gives the types. */
#include "job/variables.h"
#include "probes/jax/jax.h"
#include "runtime/crew.h"
#include "runtime/device.h"
#include "util/hash.h"

#include <sched.h>
#include <stdlib.h>
#include <string.h>

enum {
    BUFFER_WITH_STRIDES = 0x18,
    /* Giving up the interpreter's lock is worth it from here on. */
    LARGE_BYTES = 1 << 18
};

#define FUNCTION(name) \
    static PyObject *name(__attribute__((unused)) PyObject *self, __attribute__((unused)) PyObject *arguments)

/* A converter for PyArg_ParseTuple. */
static int address(PyObject *number, void **pointer)
{
    *pointer = py.PyLong_AsVoidPtr(number);
    return *pointer || !py.PyErr_Occurred();
}

FUNCTION(recording)
{
    return py.PyBool_FromLong(probe_recording());
}

FUNCTION(paused)
{
    return py.PyBool_FromLong(probe_paused());
}

FUNCTION(attached)
{
    const char *what;
    if (!py.PyArg_ParseTuple(arguments, "s", &what))
        return NULL;
    probe_attached("jax", what);
    return python_none();
}

FUNCTION(fail)
{
    const char *reason;
    if (!py.PyArg_ParseTuple(arguments, "s", &reason))
        return NULL;
    probe_failed("jax", reason);
    return python_none();
}

FUNCTION(note)
{
    const char *key, *value;
    if (!py.PyArg_ParseTuple(arguments, "ss", &key, &value))
        return NULL;
    probe_note(key, value);
    return python_none();
}

FUNCTION(set_rank)
{
    int rank, world_size;
    if (!py.PyArg_ParseTuple(arguments, "ii", &rank, &world_size))
        return NULL;
    probe_set_rank(rank, world_size);
    return python_none();
}

FUNCTION(step_done)
{
    probe_step_done();
    return python_none();
}

FUNCTION(site_here)
{
    return py.PyLong_FromVoidPtr(script_site_here(true));
}

struct host_array {
    Py_buffer buffer;
    struct tensor_view view;
    int64_t strides[TENSOR_MAX_DIMS];
};

/* A type that traces have no name for, such as int4, is hashed as the bytes that NumPy keeps it in. */
static enum dtype dtype_named(const char *name)
{
    for (enum dtype dtype = DTYPE_BOOL; dtype < DTYPE_COUNT; dtype++)
        if (strcmp(dtype_name(dtype), name) == 0)
            return dtype;
    return DTYPE_BITS8;
}

static bool open_array(PyObject *values, const char *dtype, struct host_array *array)
{
    Py_buffer *buffer = &array->buffer;
    if (py.PyObject_GetBuffer(values, buffer, BUFFER_WITH_STRIDES) != 0)
        return false;
    array->view = (struct tensor_view){buffer->buf, dtype_named(dtype), buffer->ndim, buffer->shape};
    ssize_t size = (ssize_t)dtype_size(array->view.dtype), row_major = size;
    bool understood = buffer->itemsize == size && buffer->ndim <= TENSOR_MAX_DIMS;
    for (int i = buffer->ndim; understood && i-- > 0; row_major *= buffer->shape[i]) {
        understood = buffer->strides[i] % size == 0;
        array->strides[i] = buffer->strides[i] / size;
        if (buffer->strides[i] != row_major)
            array->view.strides = array->strides;
    }
    if (!understood) {
        py.PyBuffer_Release(buffer);
        py.PyErr_SetString(*py.PyExc_TypeError, "an array has an unknown layout");
    }
    return understood;
}

static struct digest hash_array(const struct host_array *array)
{
    PyThreadState *thread = array->buffer.len >= LARGE_BYTES ? py.PyEval_SaveThread() : NULL;
    /* XLA's pool has a thread for each core that the process may use. */
    cpu_set_t cores;
    if (thread && sched_getaffinity(0, sizeof cores, &cores) == 0)
        crew_note_pool(CPU_COUNT(&cores));
    struct digest digest = crew_digest(&array->view);
    if (thread)
        py.PyEval_RestoreThread(thread);
    return digest;
}

FUNCTION(digest)
{
    PyObject *values;
    const char *dtype;
    struct host_array array;
    if (!py.PyArg_ParseTuple(arguments, "Os", &values, &dtype) || !open_array(values, dtype, &array))
        return NULL;
    struct digest result = hash_array(&array);
    py.PyBuffer_Release(&array.buffer);
    return py.Py_BuildValue("KK", result.low, result.high);
}

FUNCTION(begin)
{
    return py.PyLong_FromVoidPtr(op_begin_counting());
}

FUNCTION(add_tensor)
{
    struct op *op;
    const char *name, *dtype;
    PyObject *values, *known;
    struct place place = {0};
    unsigned flags;
    struct digest result = {0};
    struct host_array array;
    if (!py.PyArg_ParseTuple(arguments, "O&sOsKIO", address, &op, &name, &values, &dtype, &place.storage,
                             &flags, &known) ||
        (known != py._Py_NoneStruct && !py.PyArg_ParseTuple(known, "KK", &result.low, &result.high)) ||
        !open_array(values, dtype, &array))
        return NULL;
    if (flags & OPERAND_NO_DIGEST) {
        array.view.strides = NULL;
        op_add_tensor(op, name, &array.view, place, flags);
    } else if (op_wants(op, flags)) {
        op_add_hashed_tensor(op, name, &array.view, place, flags,
                             known == py._Py_NoneStruct ? hash_array(&array) : result);
        op_add_rows(op, &array.view, flags);
    }
    py.PyBuffer_Release(&array.buffer);
    return python_none();
}

/* Of a fixed length, so that it compares by its digest alone. */
FUNCTION(add_argument)
{
    struct op *op;
    const char *name, *text;
    if (!py.PyArg_ParseTuple(arguments, "O&ss", address, &op, &name, &text))
        return NULL;
    struct digest hash = digest_bytes(text, strlen(text));
    if (*text)
        op_add_argument(op, name, DTYPE_TEXT, &hash, sizeof hash);
    return python_none();
}

static PyObject *with_op(PyObject *arguments, void (*function)(struct op *))
{
    struct op *op;
    if (!py.PyArg_ParseTuple(arguments, "O&", address, &op))
        return NULL;
    function(op);
    return python_none();
}

FUNCTION(enter)
{
    return with_op(arguments, op_enter);
}

FUNCTION(leave)
{
    return with_op(arguments, op_leave);
}

FUNCTION(discard)
{
    return with_op(arguments, op_discard);
}

FUNCTION(end)
{
    struct op *op;
    struct op_info info = {0};
    if (!py.PyArg_ParseTuple(arguments, "O&szzO&ii", address, &op, &info.name, &info.mode, &info.gap, address,
                             &info.site, &info.kind, &info.phase))
        return NULL;
    op_end(op, &info);
    return python_none();
}

bool jax_fill_module(PyObject *module)
{
#define ROW(name)                 \
    {                             \
#name, name, METH_VARARGS \
    }
    static PyMethodDef functions[] = {
        ROW(recording),
        ROW(paused),
        ROW(attached),
        ROW(fail),
        ROW(note),
        ROW(set_rank),
        ROW(step_done),
        ROW(site_here),
        ROW(digest),
        ROW(begin),
        ROW(add_tensor),
        ROW(add_argument),
        ROW(enter),
        ROW(leave),
        ROW(discard),
        ROW(end),
        {"site_at", jax_site_at, METH_VARARGS},
        {"watch_buffers", jax_watch_buffers, METH_VARARGS},
        {"claim_gpu_work", jax_claim_gpu_work, METH_VARARGS},
        {0},
    };
    static const struct {
        const char *name;
        long value;
    } constants[] = {
        {"WRITTEN", OPERAND_WRITTEN},
        {"FRESH", OPERAND_FRESH},
        {"UNCOVERED", OPERAND_UNCOVERED},
        {"SHAPE_ONLY", OPERAND_SHAPE_ONLY},
        {"WEIGHT", OPERAND_WEIGHT},
        {"LOSS", OPERAND_LOSS},
        {"KEY", OPERAND_KEY},
        {"COMPUTE", OP_COMPUTE},
        {"IMPORT", OP_IMPORT},
        {"EXPORT", OP_EXPORT},
        {"COLLECTIVE", OP_COLLECTIVE},
        {"REPLAYED", OP_REPLAYED},
        {"FORWARD", PHASE_FORWARD},
        {"BACKWARD", PHASE_BACKWARD},
        {"OPTIMIZER", PHASE_OPTIMIZER},
    };
    const char *names = getenv(VARIABLE_REPLAY);
    bool filled = py.PyModule_AddFunctions(module, functions) == 0 &&
                  py.PyModule_AddStringConstant(module, "REPLAY_NAMES", names ? names : "") == 0;
    for (size_t i = 0; filled && i < COUNT_OF(constants); i++)
        filled = py.PyModule_AddIntConstant(module, constants[i].name, constants[i].value) == 0;
    return filled;
}
