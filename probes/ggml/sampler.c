/* Records llama.cpp's choice of a token, which is where a seed comes in. */
#include "runtime/hooks.h"
#include "runtime/probe.h"

/* llama_token_data_array. */
struct candidates {
    struct candidate {
        int32_t token;
        float logit, probability;
    } * items;
    size_t count;
    int64_t selected;
};

typedef uint32_t seed_function(const void *sampler);

static _Thread_local bool sampling;

static void add_inputs(struct op *op, struct hooked_library *library, const void *sampler,
                       const struct candidates *candidates)
{
    const int64_t count = (int64_t)candidates->count, stride = sizeof(struct candidate) / sizeof(float);
    const struct tensor_view logits = {&candidates->items->logit, DTYPE_FLOAT32, 1, &count, &stride};
    op_add_tensor(op, "logits", &logits, (struct place){0}, 0);
    static _Thread_local const struct hooked_library *asked;
    static _Thread_local seed_function *get_seed;
    if (library != asked)
        get_seed = (seed_function *)hook_find(asked = library, "llama_sampler_get_seed");
    if (get_seed)
        op_add_generator(op, 0, get_seed(sampler), 0, 0);
}

/* A chain applies each of its samplers, and a grammar only strikes candidates out. */
static void apply_sampler(void *sampler, struct candidates *candidates)
{
    const struct binding *binding = hook_binding();
    struct op *op = !sampling && sampler && candidates && candidates->items ? op_begin() : NULL;
    if (op) {
        add_inputs(op, binding->library, sampler, candidates);
        sampling = true;
    }
    HOOK_REAL(binding, apply_sampler)(sampler, candidates);
    if (!op)
        return;
    sampling = false;
    if (candidates->selected < 0 || (uint64_t)candidates->selected >= candidates->count) {
        op_discard(op);
        return;
    }
    const struct tensor_view token = {&candidates->items[candidates->selected].token, DTYPE_INT32};
    op_add_tensor(op, "token", &token, (struct place){0}, OPERAND_WRITTEN);
    op_end(op, &(struct op_info){"llama_sampler_apply", .mode = "rows=1", .phase = PHASE_FORWARD});
}

HOOK_AS(llama_sampler_apply, __typeof__(&apply_sampler), apply_sampler, 0);
