#include "probes/tensorflow/arguments.h"

#include "probes/tensorflow/context.h"
#include "probes/tensorflow/gpu.h"
#include "probes/tensorflow/variables.h"
#include "runtime/call_note.h"

#define SERIALIZE "_ZNK6google8protobuf11MessageLite17SerializeAsStringB5cxx11Ev"

enum {
    SMALL = 8 /* elements: a shape, axes or a seed, which the trace may hold in another form */
};

static void note_node(struct call_note *note, const OpKernel *running)
{
    static void *_Atomic found;
    if (found == NULL)
        found = find_symbol(SERIALIZE);
    void (*serialize)(struct cxx_string *, const void *) = found;
    if (!serialize) {
        call_note_obstacle(note, "attributes that this build does not let out");
        return;
    }
    struct cxx_string node;
    serialize(&node, kernel_node(running));
    call_note_bytes(note, node.data, node.length);
    if (node.data != node.local)
        tf.operator_delete(node.data);
}

static void note_numbers(struct call_note *note, const Tensor *tensor, enum tensor_values values,
                         const char *traits)
{
    int64_t shape[TENSOR_MAX_DIMS];
    struct tensor_view view = tensor_view_of(tensor, shape);
    if (tensor_content(tensor) != CONTENT_NUMBERS || view.dtype == DTYPE_UNKNOWN)
        call_note_obstacle(note, "something other than numbers, such as a string, a list or a table");
    else if (view.data && memory_at(view.data) != MEMORY_HOST)
        call_note_obstacle(note, "a tensor on a GPU");
    else
        call_note_tensor(note, &view,
                         values == VALUES_CAPTURED && tensor->count <= SMALL ? VALUES_INLINE : values,
                         traits);
}

static void note_input(struct call_note *note, const struct kernel_call *call, size_t index)
{
    const struct rule *rule = call->kernel->rule;
    const Tensor *input = context_input(call->context, index);
    bool scratch = rule->traits & TRAIT_SCRATCH && index >= rule->inputs;
    struct variable variable;
    if (context_input_mutex(call->context, index)) {
        call_note_obstacle(note, "a variable of a tf.compat.v1 session");
    } else if (!input || tensor_content(input) == CONTENT_NONE) {
        call_note_obstacle(note, "an input that is not set");
    } else if (tensor_content(input) != CONTENT_RESOURCE) {
        note_numbers(note, input,
                     rule->traits & TRAIT_SHAPE_ONLY ? VALUES_UNUSED
                     : scratch                       ? VALUES_INLINE
                                                     : VALUES_CAPTURED,
                     "");
    } else if (variable_open(input, &variable) == VARIABLE_OPEN) {
        note_numbers(note, variable.tensor, rule->traits & TRAIT_REPLACES ? VALUES_UNUSED : VALUES_CAPTURED,
                     "variable");
        variable_close(&variable);
    } else {
        call_note_obstacle(note, "a resource that cannot be read");
    }
}

void kernel_call_note(const struct kernel_call *call, const OpKernel *running)
{
    const struct rule *rule = call->kernel->rule;
    struct call_note note;
    if (rule->kind != OP_COMPUTE || rule->traits & TRAIT_XLA ||
        !call_note_begin(&note, call->operands.op, call->kernel->type, "tensorflow"))
        return;
    size_t results = (size_t)tf.TF_NumOutputs(call->context);
    fprintf(note.json, "\"eager\": %d, \"writes_variables\": %d, \"result_count\": %zu, \"kept_count\": %zu",
            call->membership.eager, (rule->traits & TRAIT_WRITES_VARIABLES) != 0, results,
            rule->traits & TRAIT_SCRATCH && rule->outputs < results ? rule->outputs : results);
    fputs(", \"node\": ", note.json);
    note_node(&note, running);
    fputs(", \"arguments\": [", note.json);
    for (size_t i = 0; i < context_input_count(call->context); i++) {
        fputs(i ? ", " : "", note.json);
        note_input(&note, call, i);
    }
    fputc(']', note.json);
    call_note_end(&note);
}
