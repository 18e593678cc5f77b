/* Steps into CPython's own C functions, in ways that a program cannot see. All of it needs the lock, and
 * python_frames_readable. */
#pragma once

#include "api.h"

/* The words of a type object, which have not moved since Python 3.0. */
enum type_slot {
    SLOT_ITER = 27,
    SLOT_METHODS = 29,
    SLOT_INIT = 37,
    SLOT_VECTORCALL = 50
};

/* Each stores the original in `*real`, and does nothing if that is set already or there is nothing to wrap. A
 * function is wrapped only if its calling convention is `flags`. */
void python_wrap_slot(PyObject *type, enum type_slot slot, void *wrapper, void *real);
void python_wrap_method(PyObject *type, const char *name, int flags, void *wrapper, void *real);
void python_wrap_function(PyObject *function, int flags, void *wrapper, void *real);
