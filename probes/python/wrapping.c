#include "wrapping.h"

#include "frames.h"

#include <string.h>

static void swap(void *place, void *wrapper, void *real)
{
    void *kept;
    memcpy(&kept, real, sizeof kept);
    if (kept)
        return;
    memcpy(real, place, sizeof kept);
    memcpy(place, &wrapper, sizeof wrapper);
}

void python_wrap_slot(PyObject *type, enum type_slot slot, void *wrapper, void *real)
{
    if (!python_is(type, py.PyType_Type) || !field_at(type, slot))
        return;
    swap((void **)type + slot, wrapper, real);
    /* This shortcut would make objects without their initialiser's slot. */
    if (slot == SLOT_INIT)
        ((void **)type)[SLOT_VECTORCALL] = NULL;
}

void python_wrap_method(PyObject *type, const char *name, int flags, void *wrapper, void *real)
{
    PyMethodDef *method = python_is(type, py.PyType_Type) ? field_at(type, SLOT_METHODS) : NULL;
    for (; method && method->name; method++)
        if (strcmp(method->name, name) == 0 && method->flags == flags)
            swap(&method->call, wrapper, real);
}

void python_wrap_function(PyObject *function, int flags, void *wrapper, void *real)
{
    const struct {
        struct object_head object;
        PyMethodDef *definition;
    } *head = (void *)function;
    if (function && type_of(function) == py.PyCFunction_Type && head->definition->flags == flags)
        swap(&head->definition->call, wrapper, real);
}
