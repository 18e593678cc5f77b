/* Reads a running kernel and its context, at offsets that are found and checked on the first kernel. */
#pragma once

#include "probes/tensorflow/api.h"

/* Call before the kernel runs. The rest need it to have returned true. */
bool context_check_layout(const void *device, const OpKernel *kernel, OpKernelContext *context);

/* Its NodeDef. */
const char *kernel_node(const OpKernel *kernel);
const char *kernel_node_name(const OpKernel *kernel);
const char *kernel_op_type(const OpKernel *kernel);

/* Copies the node's attributes as text, cut to fit: `T=DT_FLOAT, fused_ops=["BiasAdd", "Relu"]`. */
void kernel_attributes(const OpKernel *kernel, char *text, size_t size);

int device_threads(const void *device);

size_t context_input_count(const OpKernelContext *context);
size_t context_output_count(const OpKernelContext *context);

/* NULL for an input that is dead, or an output that is not set. */
const Tensor *context_input(const OpKernelContext *context, size_t index);
const Tensor *context_output(const OpKernelContext *context, size_t index);

/* The mutex of an input or output that refers to a variable of TensorFlow 1; NULL for any other. */
void *context_input_mutex(const OpKernelContext *context, size_t index);
void *context_output_mutex(const OpKernelContext *context, size_t index);

bool context_failed(const OpKernelContext *context);

/* Whether the kernel is in a function that TensorFlow called by itself: for tf.data, or from a call node that
 * was not inlined. */
bool context_in_inner_function(const OpKernelContext *context);

/* An identity that a call or a loop shares with the kernels that it runs. */
const void *context_call_identity(const OpKernelContext *context);

/* An identity that a collective shares with the kernels that combine its parts, and with no other node. */
const void *context_node_identity(const OpKernelContext *context);
