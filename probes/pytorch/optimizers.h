/* Follows the torch.optim optimizers between two digests of steps, and keeps none of them alive. All here
 * needs the interpreter's lock. */
#pragma once

#include "probes/python/api.h"

typedef void tensor_visitor(const char *name, PyObject *tensor, void *context);

/* Notes that the optimizer whose step is ending on this thread has made an update. Returns a new reference to
 * it, or NULL. */
PyObject *optimizers_note_running(void);

/* Visits those that were noted since the last call. */
void optimizers_take_noted(void (*visit)(PyObject *optimizer, void *context), void *context);

void optimizer_visit_weights(PyObject *optimizer, tensor_visitor *visit, void *context);

/* The persistent buffers of the models that a noted optimizer trains, as far as a variable of its callers
 * held those at its first update. */
void optimizer_visit_buffers(PyObject *optimizer, tensor_visitor *visit, void *context);
