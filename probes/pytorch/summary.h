/* What `--detail step` records of a step: its batch, its loss, and the weights, the buffers and the generator
 * that it leaves. */
#pragma once

#include "probes/python/api.h"
#include "probes/pytorch/layout.h"
#include "probes/pytorch/operator.h"

/* The batch is the data that a step first combines with something trainable. */
bool summary_takes_batch(const struct torch_operator *op, const struct value *arguments);
void summary_add_batch(const struct torch_operator *op, const struct value *arguments);

/* Stands in for torch.autograd._make_grads(outputs, ...), with which a backward pass begins. */
PyObject *summary_call_backward(PyObject *original, PyObject *arguments, PyObject *keywords);

/* At the end of each optimizer's step, digested or not, on its thread. */
void summary_end_step(void);
