/* Notices where the user's code takes the strings of a set in the order of their hashes. */
#include "probes/python/frames.h"
#include "probes/python/wrapping.h"
#include "system.h"

typedef PyObject *iterator_maker(PyObject *set);

static iterator_maker *real_set_iterator, *real_frozen_iterator;
static PyObject *(*real_sorted)(PyObject *self, PyObject *const *arguments, ssize_t count, PyObject *names);
static _Thread_local const PyObject *being_sorted;

static bool is_text(PyObject *item)
{
    return python_is(item, py.PyUnicode_Type) || python_is(item, py.PyBytes_Type);
}

static bool holds_text(PyObject *set, iterator_maker *make)
{
    PyObject *iterator = make(set), *item = iterator ? py.PyIter_Next(iterator) : NULL;
    bool text = is_text(item);
    for (ssize_t i = 0; python_is(item, py.PyTuple_Type) && i < py.PyTuple_Size(item) && !text; i++)
        text = is_text(py.PyTuple_GetItem(item, i));
    py.Py_DecRef(item);
    py.Py_DecRef(iterator);
    return text;
}

static PyObject *iterate(PyObject *set, iterator_maker *make)
{
    struct visit visit;
    struct python_visit python;
    if (set == being_sorted || py.PySet_Size(set) < 2 || !probe_recording() || !interpreter_in_user_code() ||
        !system_affords(INFLOW_SET) || !system_enter(&visit, NULL))
        return make(set);
    if (python_enter(&python, false)) {
        struct inflow pass = {INFLOW_SET, .call = "set", .size = (uint64_t)py.PySet_Size(set)};
        if (holds_text(set, make) && system_locate(&pass, NULL) && system_admit(&pass, 0))
            probe_inflow(&pass);
        python_leave(&python);
    }
    system_leave(&visit);
    return make(set);
}

static PyObject *iterate_set(PyObject *set)
{
    return iterate(set, real_set_iterator);
}

static PyObject *iterate_frozen(PyObject *set)
{
    return iterate(set, real_frozen_iterator);
}

/* With a key, ties stay in the set's order. */
static PyObject *sorted(PyObject *self, PyObject *const *arguments, ssize_t count, PyObject *names)
{
    bool keyed = false;
    char name[sizeof "reverse" * 2];
    for (ssize_t i = 0; names && i < py.PyTuple_Size(names); i++)
        keyed |= python_text(py.PyTuple_GetItem(names, i), name, sizeof name)[0] == 'k';
    being_sorted = count > 0 && !keyed ? arguments[0] : NULL;
    PyObject *result = real_sorted(self, arguments, count, names);
    being_sorted = NULL;
    return result;
}

void sets_watch(void)
{
    python_wrap_function(python_global("builtins", "sorted"), METH_FASTCALL | METH_KEYWORDS, sorted,
                         &real_sorted);
    if (!real_sorted)
        return;
    python_wrap_slot(py.PySet_Type, SLOT_ITER, iterate_set, &real_set_iterator);
    python_wrap_slot(py.PyFrozenSet_Type, SLOT_ITER, iterate_frozen, &real_frozen_iterator);
}
