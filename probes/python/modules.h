/* Finds what the user calls a PyTorch module: the variable that holds it, or its path within another module.
 * Needs the lock, and runs none of the program's code. */
#pragma once

#include "frames.h"

enum {
    MAX_LAYER_NAME = 512
};

static inline const char *class_name(const PyObject *object)
{
    return ((const struct type_head *)type_of(object))->name;
}

/* If `module` is `parent` or lies within it, appends the path to it, such as ".blocks.3", and returns true.
 */
bool modules_append_path(PyObject *parent, PyObject *module, char name[MAX_LAYER_NAME]);

/* Names a module that no other module's __call__ is running, from `frame` and its callers. */
void modules_name_root(PyObject *module, PyObject *module_type, const struct python_frame *frame,
                       char name[MAX_LAYER_NAME]);

/* Both return a new dict from addresses to modules, or NULL. The first has those that the variables of this
 * thread's functions hold, themselves or in a short list, tuple or dict; the second, `root` and all within
 * it.
 */
PyObject *modules_in_scope(PyObject *module_type);
PyObject *modules_within(PyObject *root);
