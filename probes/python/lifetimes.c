#include "lifetimes.h"

#include "frames.h"

_Atomic uint32_t lifetime_deaths[LIFETIME_BUCKETS];

static void (*free_code)(PyObject *);
static PyObject *watched; /* a dict from an address to (name, weak reference) */

static void code_died(PyObject *code)
{
    atomic_fetch_add(lifetime_bucket(code), 1);
    free_code(code);
}

/* A weak reference would need the lock, which a thread that meets a new function often cannot take. */
void lifetimes_watch_code(void)
{
    struct type_head *type = (struct type_head *)py.PyCode_Type;
    free_code = type->deallocate;
    type->deallocate = code_died;
}

static PyObject *object_died(PyObject *address, PyObject *reference)
{
    (void)reference;
    atomic_fetch_add(lifetime_bucket(py.PyLong_AsVoidPtr(address)), 1);
    if (py.PyDict_DelItem(watched, address) != 0)
        py.PyErr_Clear();
    return python_none();
}

PyObject *lifetime_reference(PyObject *object, PyMethodDef *on_death)
{
    PyObject *address = py.PyLong_FromVoidPtr(object);
    PyObject *callback = address ? py.PyCFunction_NewEx(on_death, address, NULL) : NULL;
    PyObject *reference = callback ? py.PyWeakref_NewRef(object, callback) : NULL;
    py.Py_DecRef(callback);
    py.Py_DecRef(address);
    return reference;
}

bool lifetime_watch(PyObject *object, const char *name)
{
    static PyMethodDef on_death = {"ndbisect_forget", object_died, METH_O};
    if (lifetime_name(object))
        return true;
    if (!watched)
        watched = py.PyDict_New();

    PyObject *reference = watched ? lifetime_reference(object, &on_death) : NULL;
    PyObject *entry = reference ? py.Py_BuildValue("NO", py.PyLong_FromVoidPtr(name), reference) : NULL;
    bool added = python_put_by_address(watched, object, entry);
    py.Py_DecRef(entry);
    py.Py_DecRef(reference);
    return added;
}

const char *lifetime_name(PyObject *object)
{
    PyObject *entry = python_get_by_address(watched, object);
    return entry ? py.PyLong_AsVoidPtr(py.PyTuple_GetItem(entry, 0)) : NULL;
}
