#include "api.h"

#include "runtime/symbols.h"

#include <dlfcn.h>
#include <pthread.h>
#include <stdlib.h>
#include <string.h>

enum {
    OLDEST_MINOR_VERSION = 9,
    LONGEST_UTF8 = 4,
    /* Python keeps a byte of a file name that is not UTF-8 as this code point plus the byte. */
    ESCAPED_BYTE = 0xdc00
};

struct python_api py;

static _Atomic bool bound;
static int (*is_finalizing)(void);
static PyThreadState *(*running_thread)(void);
static int (*pause_collector)(void); /* these two are NULL in 3.9 */
static int (*resume_collector)(void);

static void *renamed_symbol(const char *name, const char *former_name)
{
    void *symbol = symbol_in(RTLD_DEFAULT, name);
    return symbol ? symbol : symbol_in(RTLD_DEFAULT, former_name);
}

static void bind_symbols(void)
{
    static const struct {
        const char *name;
        void *member;
    } symbols[] = {
#define FUNCTION(result, name, parameters) {#name, &py.name},
#define DATA(type, name) {#name, &py.name},
        PYTHON_FUNCTIONS(FUNCTION) PYTHON_DATA(DATA)};

    for (size_t i = 0; i < sizeof symbols / sizeof *symbols; i++) {
        void *symbol = symbol_in(RTLD_DEFAULT, symbols[i].name);
        if (!symbol)
            return;
        memcpy(symbols[i].member, &symbol, sizeof symbol);
    }
    is_finalizing = renamed_symbol("Py_IsFinalizing", "_Py_IsFinalizing");
    running_thread = renamed_symbol("PyThreadState_GetUnchecked", "_PyThreadState_UncheckedGet");
    pause_collector = symbol_in(RTLD_DEFAULT, "PyGC_Disable");
    resume_collector = symbol_in(RTLD_DEFAULT, "PyGC_Enable");

    const char *version = py.Py_GetVersion();
    if (strncmp(version, "3.", 2) == 0)
        py.minor_version = (int)strtol(version + 2, NULL, 10);
    bound = is_finalizing && running_thread && py.minor_version >= OLDEST_MINOR_VERSION;
}

bool python_bind(void)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    /* A program may load an interpreter later, so its absence is not final. */
    if (!bound && symbol_in(RTLD_DEFAULT, "Py_GetVersion"))
        pthread_once(&once, bind_symbols);
    return bound;
}

bool python_running(void)
{
    return bound && py.Py_IsInitialized() && !is_finalizing();
}

/* PyGILState_Check would not do: it always says yes once there has been a second interpreter. */
static bool python_lock_held(void)
{
    PyThreadState *thread = py.PyGILState_GetThisThreadState();
    return thread && thread == running_thread();
}

bool python_enter(struct python_visit *visit, bool may_wait)
{
    if (!python_running())
        return false;
    /* Among several interpreters, this thread might already hold the lock on behalf of another. */
    bool one_interpreter = py.PyInterpreterState_Head() == py.PyInterpreterState_Main();
    if (!python_lock_held() && !(may_wait && one_interpreter))
        return false;
    visit->lock_state = py.PyGILState_Ensure();
    visit->collecting = pause_collector && pause_collector();
    py.PyErr_Fetch(&visit->error_type, &visit->error_value, &visit->error_traceback);
    return true;
}

void python_leave(struct python_visit *visit)
{
    py.PyErr_Restore(visit->error_type, visit->error_value, visit->error_traceback);
    if (visit->collecting)
        resume_collector();
    py.PyGILState_Release(visit->lock_state);
}

bool python_is(PyObject *object, PyObject *type)
{
    if (!object || !type)
        return false;
    PyObject *actual = py.PyObject_Type(object);
    bool is = py.PyType_IsSubtype(actual, type);
    py.Py_DecRef(actual);
    return is;
}

PyObject *python_global(const char *module, const char *name)
{
    return python_attribute(py.PyDict_GetItemString(py.PyImport_GetModuleDict(), module), name);
}

PyObject *python_attributes(PyObject *object)
{
    PyObject *attributes = object ? py.PyObject_GenericGetDict(object, NULL) : NULL;
    if (!attributes)
        py.PyErr_Clear();
    py.Py_DecRef(attributes); /* the object keeps it alive */
    return attributes;
}

PyObject *python_attribute(PyObject *object, const char *name)
{
    PyObject *attributes = python_attributes(object);
    return attributes ? py.PyDict_GetItemString(attributes, name) : NULL;
}

PyObject *python_get_by_address(PyObject *dict, const PyObject *object)
{
    PyObject *address = dict ? py.PyLong_FromVoidPtr(object) : NULL;
    PyObject *value = address ? py.PyDict_GetItem(dict, address) : NULL;
    py.Py_DecRef(address);
    return value;
}

bool python_put_by_address(PyObject *dict, const PyObject *object, PyObject *value)
{
    PyObject *address = dict && value ? py.PyLong_FromVoidPtr(object) : NULL;
    bool added = address && py.PyDict_SetItem(dict, address, value) == 0;
    py.Py_DecRef(address);
    return added;
}

static size_t encode_utf8(unsigned point, char *out)
{
    if (point < 0x80 || (point >= ESCAPED_BYTE + 0x80 && point <= ESCAPED_BYTE + 0xff)) {
        *out = (char)point;
        return 1;
    }
    size_t length = point < 0x800 ? 2 : point < 0x10000 ? 3 : 4;
    for (size_t i = length - 1; i > 0; i--, point >>= 6)
        out[i] = (char)(0x80 | (point & 0x3f));
    out[0] = (char)((0xff00 >> length) | point);
    return length;
}

/* PyUnicode_AsUTF8 may allocate; these two calls only read. */
char *python_text_unlocked(PyObject *string, char *text, size_t size)
{
    ssize_t length = py.PyUnicode_GetLength(string);
    size_t used = 0;
    for (ssize_t i = 0; i < length && used + LONGEST_UTF8 < size; i++)
        used += encode_utf8(py.PyUnicode_ReadChar(string, i), text + used);
    text[used] = '\0';
    return text;
}

char *python_text(PyObject *string, char *text, size_t size)
{
    text[0] = '\0';
    return python_is(string, py.PyUnicode_Type) ? python_text_unlocked(string, text, size) : text;
}

PyObject *python_none(void)
{
    py.Py_IncRef(py._Py_NoneStruct);
    return py._Py_NoneStruct;
}
