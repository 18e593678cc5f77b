/* Records as one op a call that does not pass the dispatcher, such as a region that Inductor has compiled. */
#pragma once

#include "probes/python/api.h"

/* `handle` leads to libtorch_python. False if it lacks what is needed to tell a tensor. */
bool region_prepare(void *handle);

/* NULL if it is no tensor. */
struct tensor_impl *region_tensor(PyObject *object);

/* Stands in for CompiledFxGraph.__call__(self, inputs), which is `original`. */
PyObject *region_call(PyObject *original, PyObject *arguments, PyObject *keywords);

/* The same for AOTICompiledModel.__call__(self, *args, **kwargs): a model that was compiled ahead of time. */
PyObject *region_call_package(PyObject *original, PyObject *arguments, PyObject *keywords);

/* Stands in for Tensor._reduce_ex_internal, through which torch.save and pickle take a tensor's values. */
PyObject *region_call_pickle(PyObject *original, PyObject *arguments, PyObject *keywords);
