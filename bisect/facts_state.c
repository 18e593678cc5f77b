/* What a process keeps outside its tensors: the settings that tests share, and generators. */
#include "bisect/facts.h"
#include "util/hash.h"

const char seed_of_ops[] = "torch.seed";

const struct shared_state shared_states[] = {
    {"torch.dtype", "PyTorch's default dtype", CAUSE_PRECISION, "float32", "torch.set_default_dtype"},
    {"torch.matmul", "the float32 matmul precision", CAUSE_PRECISION, "highest",
     "torch.set_float32_matmul_precision"},
    {"jax.x64", "jax_enable_x64", CAUSE_PRECISION, "False", "jax.config.update"},
    {"torch.grad", "PyTorch's gradient mode", CAUSE_STATE, "True", "torch.set_grad_enabled"},
    {"torch.deterministic", "PyTorch's deterministic mode", CAUSE_ALGORITHM_CHOICE, "False",
     "torch.use_deterministic_algorithms"},
    {"torch.threads", "the thread count", CAUSE_REDUCTION_ORDER, NULL, "torch.set_num_threads",
     STATE_OF_THREADS},
    {seed_of_ops, "PyTorch's global generator", CAUSE_RNG, NULL, "torch.manual_seed(0)", STATE_SEED},
    {"numpy.random", "NumPy's global generator", CAUSE_RNG, NULL, "np.random.seed(0)", STATE_POSITION},
    {"random", "Python's random", CAUSE_RNG, NULL, "random.seed(0)", STATE_POSITION},
    {NULL},
};

static const struct generator generators[] = {
    {"random", "Python's random", "random.seed(0)"},
    {"random.Random", "a random.Random", "random.Random(0)"},
    {"numpy.random", "NumPy's global generator", "np.random.seed(0)"},
    {"numpy.random.default_rng", "a NumPy Generator", "np.random.default_rng(0)"},
    {"numpy.random.RandomState", "a NumPy RandomState", "np.random.RandomState(0)"},
};

const struct generator *generator_of(const struct inflow *inflow)
{
    static const struct generator unknown = {"", "a generator", "a constant"};
    for (size_t i = 0; i < COUNT_OF(generators); i++)
        if (strcmp(generators[i].call, inflow->call) == 0)
            return &generators[i];
    return &unknown;
}
