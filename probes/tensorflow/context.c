#include "probes/tensorflow/context.h"

#include "probes/tensorflow/tensors.h"

#include <pthread.h>
#include <stdatomic.h>
#include <stdio.h>

struct tensor_value {
    void *mutex;
    const Tensor *tensor;
};

struct worker_threads {
    int count;
    const void *pool;
};

enum {
    KERNEL_PROPERTIES = 8,
    PROPERTIES_NODE = 8,
    DEVICE_WORKERS = 16,
    /* In OpKernelContext::Params, from its pointer to the kernel. */
    KERNEL_TO_DEVICE = 8,
    KERNEL_TO_OUTPUT_ATTRIBUTES = 32,
    KERNEL_TO_STEP_CONTAINER = 48,
    /* In Params, from its start. */
    PARAMS_CANCELLATION = 168,
    PARAMS_INPUTS = 176,
    /* How far into each object a field is looked for. */
    KERNEL_SEARCHED = 232,
    NODE_SEARCHED = 224,
    CONTEXT_SEARCHED = 48,
    PARAMS_SEARCHED = 64,
    POINTER_TAG = 7
};

static struct {
    ptrdiff_t name;   /* in OpKernel; the op's type follows */
    ptrdiff_t params; /* in OpKernelContext; its status precedes, its outputs follow */
    ptrdiff_t kernel; /* in Params */
    uint64_t status_ok;
} layout;

static const char *params_of(const OpKernelContext *context)
{
    return pointer_at(context, layout.params);
}

static const void *outputs_of(const OpKernelContext *context)
{
    return (const char *)context + layout.params + WORD;
}

const char *kernel_node(const OpKernel *kernel)
{
    return (const char *)pointer_at(kernel, KERNEL_PROPERTIES) + PROPERTIES_NODE;
}

static const char *step_container_of(const OpKernelContext *context)
{
    return pointer_at(params_of(context), layout.kernel + KERNEL_TO_STEP_CONTAINER);
}

static const struct cxx_view *views_of(const OpKernel *kernel)
{
    return (const struct cxx_view *)((const char *)kernel + layout.name);
}

static bool node_holds(const OpKernel *kernel, struct cxx_view text)
{
    if (!is_readable(kernel_node(kernel), NODE_SEARCHED))
        return false;
    for (ptrdiff_t offset = 0; offset < NODE_SEARCHED; offset += WORD) {
        const struct cxx_string *field =
            (void *)(word_at(kernel_node(kernel), offset) & ~(uint64_t)POINTER_TAG);
        if (is_string(field) && field->data == text.data && field->length == text.length)
            return true;
    }
    return false;
}

static bool find_kernel_layout(const OpKernel *kernel, OpKernelContext *context)
{
    TF_StringView name = tf.TF_GetOpKernelName(context);
    for (layout.name = WORD; layout.name < KERNEL_SEARCHED; layout.name += WORD)
        if (views_of(kernel)->data == name.data && views_of(kernel)->length == name.length)
            return node_holds(kernel, views_of(kernel)[0]) && node_holds(kernel, views_of(kernel)[1]);
    return false;
}

static bool check_context(OpKernelContext *context)
{
    const char *container = step_container_of(context);
    const struct cxx_string *container_name = container ? (const void *)(container + WORD) : NULL;
    layout.status_ok = word_at(context, layout.params - (ptrdiff_t)WORD);
    return layout.status_ok <= 1 &&
           is_instance(pointer_at(params_of(context), layout.kernel + KERNEL_TO_DEVICE), "Device") &&
           (!container || (is_string(container_name) && strstr(container_name->data, "per_step_")));
}

/* The unset deadline before the kernel's field holds what the stack did, which may be that same pointer. */
static bool find_params(const OpKernel *kernel, OpKernelContext *context)
{
    for (layout.params = WORD; layout.params < CONTEXT_SEARCHED; layout.params += WORD) {
        if (!is_readable(params_of(context), PARAMS_INPUTS + 2 * WORD))
            continue;
        for (layout.kernel = 0; layout.kernel < PARAMS_SEARCHED; layout.kernel += WORD)
            if (pointer_at(params_of(context), layout.kernel) == kernel && check_context(context))
                return true;
    }
    return false;
}

static bool check_device(const void *device)
{
    const struct worker_threads *workers = pointer_at(device, DEVICE_WORKERS);
    return is_readable(workers, sizeof *workers) && is_readable(workers->pool, WORD) &&
           tf.pool_threads(workers->pool) == workers->count;
}

static bool find_layout(const void *device, const OpKernel *kernel, OpKernelContext *context)
{
    if (!find_kernel_layout(kernel, context))
        return tensorflow_unknown_layout("OpKernel");
    if (!find_params(kernel, context))
        return tensorflow_unknown_layout("OpKernelContext");
    return check_device(device) || tensorflow_unknown_layout("Device");
}

bool context_check_layout(const void *device, const OpKernel *kernel, OpKernelContext *context)
{
    static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
    static atomic_bool found;
    if (!found) {
        pthread_mutex_lock(&lock);
        found = found || find_layout(device, kernel, context);
        pthread_mutex_unlock(&lock);
    }
    /* On every kernel, since the first may have no inputs or outputs, and a zero proves little. */
    if (found && context_input_count(context) == (size_t)tf.TF_NumInputs(context) &&
        context_output_count(context) == (size_t)tf.TF_NumOutputs(context))
        return true;
    return tensorflow_unknown_layout("OpKernelContext");
}

const char *kernel_node_name(const OpKernel *kernel)
{
    return views_of(kernel)[0].data;
}

const char *kernel_op_type(const OpKernel *kernel)
{
    return views_of(kernel)[1].data;
}

void kernel_attributes(const OpKernel *kernel, char *text, size_t size)
{
    struct cxx_string summary;
    tf.summarize_attributes(&summary, kernel_node(kernel));
    snprintf(text, size, "%s", summary.data);
    if (summary.data != summary.local)
        tf.operator_delete(summary.data);
}

int device_threads(const void *device)
{
    return ((const struct worker_threads *)pointer_at(device, DEVICE_WORKERS))->count;
}

size_t context_input_count(const OpKernelContext *context)
{
    return word_at(params_of(context), PARAMS_INPUTS + WORD);
}

size_t context_output_count(const OpKernelContext *context)
{
    return inlined_size(outputs_of(context));
}

const Tensor *context_input(const OpKernelContext *context, size_t index)
{
    return ((const struct tensor_value *)pointer_at(params_of(context), PARAMS_INPUTS))[index].tensor;
}

const Tensor *context_output(const OpKernelContext *context, size_t index)
{
    return ((const struct tensor_value *)inlined_data(outputs_of(context)))[index].tensor;
}

void *context_input_mutex(const OpKernelContext *context, size_t index)
{
    return ((const struct tensor_value *)pointer_at(params_of(context), PARAMS_INPUTS))[index].mutex;
}

void *context_output_mutex(const OpKernelContext *context, size_t index)
{
    return ((const struct tensor_value *)inlined_data(outputs_of(context)))[index].mutex;
}

bool context_failed(const OpKernelContext *context)
{
    return word_at(context, layout.params - (ptrdiff_t)WORD) != layout.status_ok;
}

/* What the program runs has the step container of the eager context, number 0, or of a session, which counts
 * up. An inner function gets its own, with a random negative number, or none if it was
 * called from another device. */
bool context_in_inner_function(const OpKernelContext *context)
{
    const char *container = step_container_of(context);
    return !container || (int64_t)word_at(container, 0) < 0;
}

const void *context_call_identity(const OpKernelContext *context)
{
    return pointer_at(params_of(context), PARAMS_CANCELLATION);
}

const void *context_node_identity(const OpKernelContext *context)
{
    return pointer_at(params_of(context), layout.kernel + KERNEL_TO_OUTPUT_ATTRIBUTES);
}
