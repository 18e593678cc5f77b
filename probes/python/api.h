/* CPython's C API, bound at run time to whichever interpreter the process has. To use another function, add a
 * row. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <sys/types.h>

typedef struct PyObject PyObject;
typedef struct PyThreadState PyThreadState;

/* Must outlive the function object that is made from it. */
typedef struct {
    const char *name;
    PyObject *(*call)(PyObject *self, PyObject *argument);
    int flags;
    const char *doc;
} PyMethodDef;

typedef struct {
    void *buf;
    PyObject *obj;
    ssize_t len, itemsize;
    int readonly, ndim;
    char *format;
    ssize_t *shape, *strides, *suboffsets;
    void *internal;
} Py_buffer;

enum {
    METH_VARARGS = 1,
    METH_KEYWORDS = 2,
    METH_NOARGS = 4,
    METH_O = 8,
    METH_FASTCALL = 128,
    PY_FILE_INPUT = 257
};

/* In every CPython from 3.9 on. */
// clang-format off
#define PYTHON_FUNCTIONS(X) \
    X(const char *, Py_GetVersion, (void)) \
    X(int, Py_IsInitialized, (void)) \
    X(void, Py_IncRef, (PyObject *)) \
    X(void, Py_DecRef, (PyObject *)) \
    X(PyObject *, Py_BuildValue, (const char *, ...)) \
    X(PyObject *, Py_CompileString, (const char *, const char *, int)) \
    X(int, PyArg_ParseTuple, (PyObject *, const char *, ...)) \
    X(PyObject *, PyBool_FromLong, (long)) \
    X(void, PyBuffer_Release, (Py_buffer *)) \
    X(void, PyErr_SetString, (PyObject *, const char *)) \
    X(PyObject *, PyEval_EvalCode, (PyObject *, PyObject *, PyObject *)) \
    X(PyObject *, PyEval_GetBuiltins, (void)) \
    X(PyObject *, PyCFunction_NewEx, (PyMethodDef *, PyObject *, PyObject *)) \
    X(void *, PyCapsule_GetPointer, (PyObject *, const char *)) \
    X(int, PyCode_Addr2Line, (PyObject *, int)) \
    X(PyObject *, PyDict_New, (void)) \
    X(PyObject *, PyDict_GetItem, (PyObject *, PyObject *)) \
    X(PyObject *, PyDict_GetItemString, (PyObject *, const char *)) \
    X(int, PyDict_SetItem, (PyObject *, PyObject *, PyObject *)) \
    X(int, PyDict_SetItemString, (PyObject *, const char *, PyObject *)) \
    X(int, PyDict_DelItem, (PyObject *, PyObject *)) \
    X(int, PyDict_Next, (PyObject *, ssize_t *, PyObject **, PyObject **)) \
    X(void, PyDict_Clear, (PyObject *)) \
    X(void, PyErr_Clear, (void)) \
    X(PyObject *, PyErr_Occurred, (void)) \
    X(int, PyErr_ExceptionMatches, (PyObject *)) \
    X(void, PyErr_Fetch, (PyObject **, PyObject **, PyObject **)) \
    X(void, PyErr_Restore, (PyObject *, PyObject *, PyObject *)) \
    X(void, PyErr_SetInterrupt, (void)) \
    X(void, PyEval_RestoreThread, (PyThreadState *)) \
    X(PyThreadState *, PyEval_SaveThread, (void)) \
    X(double, PyFloat_AsDouble, (PyObject *)) \
    X(PyObject *, PyFrame_GetBack, (PyObject *)) \
    X(PyObject *, PyFrame_GetCode, (PyObject *)) \
    X(int, PyFrame_GetLineNumber, (PyObject *)) \
    X(int, PyGILState_Ensure, (void)) \
    X(void, PyGILState_Release, (int)) \
    X(PyThreadState *, PyGILState_GetThisThreadState, (void)) \
    X(PyObject *, PyImport_AddModule, (const char *)) \
    X(PyObject *, PyImport_GetModuleDict, (void)) \
    X(PyObject *, PyInstanceMethod_New, (PyObject *)) \
    X(void *, PyInterpreterState_Head, (void)) \
    X(void *, PyInterpreterState_Main, (void)) \
    X(PyObject *, PyIter_Next, (PyObject *)) \
    X(ssize_t, PyList_Size, (PyObject *)) \
    X(PyObject *, PyList_GetItem, (PyObject *, ssize_t)) \
    X(long long, PyLong_AsLongLong, (PyObject *)) \
    X(void *, PyLong_AsVoidPtr, (PyObject *)) \
    X(PyObject *, PyLong_FromVoidPtr, (const void *)) \
    X(int, PyModule_AddFunctions, (PyObject *, PyMethodDef *)) \
    X(int, PyModule_AddIntConstant, (PyObject *, const char *, long)) \
    X(int, PyModule_AddStringConstant, (PyObject *, const char *, const char *)) \
    X(PyObject *, PyModule_GetDict, (PyObject *)) \
    X(PyObject *, PyObject_Call, (PyObject *, PyObject *, PyObject *)) \
    X(PyObject *, PyObject_CallFunctionObjArgs, (PyObject *, ...)) \
    X(PyObject *, PyObject_GenericGetDict, (PyObject *, void *)) \
    X(PyObject *, PyObject_GetAttrString, (PyObject *, const char *)) \
    X(int, PyObject_GetBuffer, (PyObject *, Py_buffer *, int)) \
    X(PyObject *, PyObject_GetItem, (PyObject *, PyObject *)) \
    X(int, PyObject_IsTrue, (PyObject *)) \
    X(int, PyObject_SetAttrString, (PyObject *, const char *, PyObject *)) \
    X(PyObject *, PyObject_Str, (PyObject *)) \
    X(PyObject *, PyObject_Type, (PyObject *)) \
    X(int, PySequence_Contains, (PyObject *, PyObject *)) \
    X(ssize_t, PySet_Size, (PyObject *)) \
    X(int, PySys_AddAuditHook, (int (*)(const char *, PyObject *, void *), void *)) \
    X(PyObject *, PySys_GetObject, (const char *)) \
    X(PyObject *, PyThreadState_GetFrame, (PyThreadState *)) \
    X(ssize_t, PyTuple_Size, (PyObject *)) \
    X(PyObject *, PyTuple_GetItem, (PyObject *, ssize_t)) \
    X(void *, PyType_GetSlot, (PyObject *, int)) \
    X(int, PyType_IsSubtype, (PyObject *, PyObject *)) \
    X(const char *, PyUnicode_AsUTF8, (PyObject *)) \
    X(ssize_t, PyUnicode_GetLength, (PyObject *)) \
    X(unsigned, PyUnicode_ReadChar, (PyObject *, ssize_t)) \
    X(PyObject *, PyWeakref_NewRef, (PyObject *, PyObject *))

/* Each member is the address of the symbol. */
#define PYTHON_DATA(X) \
    X(PyObject, _Py_NoneStruct) \
    X(PyObject, PyBytes_Type) \
    X(PyObject, PyCFunction_Type) \
    X(PyObject, PyCell_Type) \
    X(PyObject, PyCode_Type) \
    X(PyObject, PyDict_Type) \
    X(PyObject, PyFloat_Type) \
    X(PyObject, PyFrozenSet_Type) \
    X(PyObject, PyList_Type) \
    X(PyObject, PyLong_Type) \
    X(PyObject, PyModule_Type) \
    X(PyObject, PySet_Type) \
    X(PyObject, PyTuple_Type) \
    X(PyObject, PyType_Type) \
    X(PyObject, PyUnicode_Type) \
    X(PyObject *, PyExc_TypeError) \
    X(PyObject *, PyExc_KeyboardInterrupt)
// clang-format on

struct python_api {
    int minor_version;
#define X(result, name, parameters) result(*name) parameters; // NOLINT(bugprone-macro-parentheses)
    PYTHON_FUNCTIONS(X)
#undef X
#define X(type, name) type *name; // NOLINT(bugprone-macro-parentheses)
    PYTHON_DATA(X)
#undef X
};

/* Valid once python_bind has returned true. */
extern struct python_api py;

/* Whether the process has CPython 3.9 or later. Any thread may call it, any number of times. */
bool python_bind(void);

/* False before the interpreter has started, and once it has begun to shut down. */
bool python_running(void);

/* What python_enter has set aside. */
struct python_visit {
    int lock_state;
    bool collecting;
    PyObject *error_type, *error_value, *error_traceback;
};

/* Makes the API safe to call: takes the interpreter's lock, sets a pending exception aside and pauses the
 * garbage collector. False, with nothing to undo, if the interpreter is not running, or if the thread would
 * have to wait for the lock and may not. */
bool python_enter(struct python_visit *visit, bool may_wait);

/* Undoes python_enter, and drops any exception raised since. */
void python_leave(struct python_visit *visit);

/* The rest run none of the program's code, accept NULL, and need the lock unless they say otherwise. */

/* Whether `object` is of `type` or of a subclass. */
bool python_is(PyObject *object, PyObject *type);

/* A global of a module that is already imported: a borrowed reference, or NULL. */
PyObject *python_global(const char *module, const char *name);

/* An object's __dict__: a borrowed reference, or NULL. */
PyObject *python_attributes(PyObject *object);

/* An entry of that __dict__: a borrowed reference, or NULL. */
PyObject *python_attribute(PyObject *object, const char *name);

/* For a dict whose keys are objects' addresses, so that no __hash__ runs. The first returns a borrowed
 * reference, or NULL. */
PyObject *python_get_by_address(PyObject *dict, const PyObject *object);
bool python_put_by_address(PyObject *dict, const PyObject *object, PyObject *value);

/* Copies a str as UTF-8, cut to fit, and returns `text`; "" for anything else. */
char *python_text(PyObject *string, char *text, size_t size);

/* The same for what is known to be a str, and stays alive. Needs no lock. */
char *python_text_unlocked(PyObject *string, char *text, size_t size);

/* A new reference to None. */
PyObject *python_none(void);
