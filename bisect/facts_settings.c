/* The settings that can change what an op computes. */
#include "bisect/facts.h"

#include "util/hash.h"

#include <fnmatch.h>

static const char pin_instructions[] =
    "use one kind of CPU, or pin the instruction set in both runs: ATEN_CPU_CAPABILITY=avx2 "
    "ONEDNN_MAX_CPU_ISA=AVX2 MKL_CBWR=AVX2";
static const char pin_versions[] = "install the same versions for both runs";
static const char pin_source[] =
    "run the same version of the program twice, or compare with --tolerance to see "
    "whether the change is only rounding";

static const struct setting_rule setting_rules[] = {
    {"mode.autocast", CAUSE_PRECISION, "autocast"},
    {"mode.matmul_precision", CAUSE_PRECISION, "the float32 matmul precision",
     "call torch.set_float32_matmul_precision with the same value in both runs"},
    {"mode.jax_matmul_precision", CAUSE_PRECISION, "the default matmul precision",
     "set jax_default_matmul_precision (JAX_DEFAULT_MATMUL_PRECISION) to the same value in both runs"},
    {"mode.x64", CAUSE_PRECISION, "jax_enable_x64",
     "set jax_enable_x64 (JAX_ENABLE_X64) to the same value in both runs"},
    {"mode.conv_precision", CAUSE_PRECISION, "the float32 convolution precision",
     "set conv.fp32_precision, in torch.backends.mkldnn or torch.backends.cudnn, to the same value in both "
     "runs"},
    {"mode.flush_denormal", CAUSE_PRECISION, "flush_denormal",
     "call torch.set_flush_denormal with the same value in both runs", .scope = SCOPE_CPU},
    {"mode.weights", CAUSE_PRECISION, "the weight's type",
     "load the same quantization of the model in both runs"},
    {"mode.cache", CAUSE_PRECISION, "the KV cache's type",
     "give both runs the same --cache-type-k and --cache-type-v"},
    {"env.*FPMATH_MODE", CAUSE_PRECISION, .scope = SCOPE_CPU},
    {"mode.tf32", CAUSE_PRECISION, "TF32",
     "allow or forbid TF32 in both runs: NVIDIA_TF32_OVERRIDE=0 forbids it"},
    {"mode.*16_*", CAUSE_PRECISION, NULL,
     "set the flags of torch.backends.cuda.matmul to the same values in both runs"},
    {"env.*TF32*", CAUSE_PRECISION, .scope = SCOPE_GPU},
    {"env.CUBLAS*EMULAT*", CAUSE_PRECISION, .scope = SCOPE_GPU},

    {"mode.devices", CAUSE_WORLD_SIZE, "the number of devices",
     "only the same number of devices gives the same bits (on a CPU, set jax_num_cpu_devices or "
     "--xla_force_host_platform_device_count alike); to tell this rounding from a bug, trace with --sketch "
     "and compare with --tolerance 1e-4"},
    {"mode.threefry_partitionable", CAUSE_RNG, "jax_threefry_partitionable",
     "set jax_threefry_partitionable to the same value in both runs: its default changed in JAX 0.5"},
    {"mode.prng", CAUSE_RNG, "jax_default_prng_impl",
     "set jax_default_prng_impl to the same value in both runs"},

    {"mode.gpu", CAUSE_ALGORITHM_CHOICE, "running on a GPU",
     "put the op on the same kind of device in both runs"},
    {"mode.cudnn", CAUSE_ALGORITHM_CHOICE, "torch.backends.cudnn.enabled",
     "set torch.backends.cudnn.enabled to the same value in both runs"},
    {"mode.cudnn_*", CAUSE_ALGORITHM_CHOICE, NULL,
     "set torch.backends.cudnn.benchmark = False and torch.backends.cudnn.deterministic = True in both runs"},
    {"gpu.model", CAUSE_ALGORITHM_CHOICE, "the GPU", "only the same model of GPU gives the same bits",
     SCOPE_GPU},
    {"env.*CUBLAS*", CAUSE_ALGORITHM_CHOICE, .scope = SCOPE_GPU},
    {"env.*CUDNN*", CAUSE_ALGORITHM_CHOICE, .scope = SCOPE_GPU},
    {"env.XLA_FLAGS", CAUSE_ALGORITHM_CHOICE},
    {"env.OMPI_MCA_*", CAUSE_REDUCTION_ORDER, .scope = SCOPE_MPI},
    {"env.MPIR_CVAR_*", CAUSE_REDUCTION_ORDER, .scope = SCOPE_MPI},
    {"env.I_MPI_*", CAUSE_REDUCTION_ORDER, .scope = SCOPE_MPI},
    {"probe.mpi", CAUSE_REDUCTION_ORDER, "the MPI library", .scope = SCOPE_MPI},
    {"env.NCCL_*", CAUSE_REDUCTION_ORDER, .scope = SCOPE_GPU_COLLECTIVES},

    {"mode.flash_attention", CAUSE_ALGORITHM_CHOICE, "flash attention",
     "give both runs the same --flash-attn, on or off"},
    {"mode.ggml_backend", CAUSE_ALGORITHM_CHOICE, "the backend",
     "give both runs the same --device and --n-gpu-layers, and the same build of llama.cpp"},
    {"mode.repacked", CAUSE_ALGORITHM_CHOICE, "repacking the weight",
     "run the same CPU variant of ggml in both runs, and give --no-repack to both or to neither"},
    {"ggml.cpu_variant", CAUSE_ALGORITHM_CHOICE, "ggml's CPU variant",
     "run one build of ggml's CPU backend in both: leave only one libggml-cpu-*.so where the program looks "
     "for them",
     SCOPE_CPU},
    {"env.TF_ENABLE_ONEDNN_OPTS", CAUSE_ALGORITHM_CHOICE, .scope = SCOPE_CPU},
    {"mode.onednn", CAUSE_ALGORITHM_CHOICE, "oneDNN",
     "set TF_ENABLE_ONEDNN_OPTS to the same value in both runs", .scope = SCOPE_CPU},
    {"mode.mkldnn", CAUSE_ALGORITHM_CHOICE, "torch.backends.mkldnn.enabled",
     "set torch.backends.mkldnn.enabled to the same value in both runs", .scope = SCOPE_CPU},
    {"mode.deterministic", CAUSE_ALGORITHM_CHOICE, "the deterministic mode",
     "turn the framework's deterministic mode on in both runs"},
    {"mode.blas", CAUSE_ALGORITHM_CHOICE, "the BLAS library",
     "run both with one BLAS library: ldd shows which a program gets, and numpy.show_config() which NumPy "
     "has"},
    {"mode.blas_kernels", CAUSE_ALGORITHM_CHOICE, "the library's kernel family",
     "pin one that both CPUs can run: OPENBLAS_CORETYPE=Haswell for OpenBLAS, MKL_CBWR=COMPATIBLE for MKL"},
    {"env.ATEN_CPU_CAPABILITY", CAUSE_ALGORITHM_CHOICE, .scope = SCOPE_CPU},
    {"env.*_MAX_CPU_ISA", CAUSE_ALGORITHM_CHOICE, .scope = SCOPE_CPU},
    {"env.MKL_ENABLE_INSTRUCTIONS", CAUSE_ALGORITHM_CHOICE, .scope = SCOPE_CPU},
    {"env.MKL_CBWR", CAUSE_ALGORITHM_CHOICE, .scope = SCOPE_CPU},
    {"env.OPENBLAS_CORETYPE", CAUSE_ALGORITHM_CHOICE, .scope = SCOPE_CPU},
    {"env.*COMPILE_DISABLE", CAUSE_ALGORITHM_CHOICE},
    {"env.JAX_DISABLE_JIT", CAUSE_ALGORITHM_CHOICE},
    {"env.TORCHDYNAMO_DISABLE", CAUSE_ALGORITHM_CHOICE},
    {"env.TORCHINDUCTOR_*", CAUSE_ALGORITHM_CHOICE},
    {"pytorch.cpu_capability", CAUSE_ALGORITHM_CHOICE, "PyTorch's instruction set", pin_instructions,
     .scope = SCOPE_CPU},
    {"cpu.model", CAUSE_ALGORITHM_CHOICE, "the CPU", pin_instructions, .scope = SCOPE_CPU},
    {"cpu.features", CAUSE_ALGORITHM_CHOICE, "the CPU's feature list", pin_instructions, .scope = SCOPE_CPU},

    {"mode.threads", CAUSE_REDUCTION_ORDER, "the thread count", .scope = SCOPE_CPU},
    {"env.*_NUM_INTEROP_THREADS", CAUSE_UNKNOWN},
    {"env.*_THREADS", CAUSE_REDUCTION_ORDER, .scope = SCOPE_CPU},
    {"env.OMP_*", CAUSE_REDUCTION_ORDER, .scope = SCOPE_CPU},
    {"env.MKL_DYNAMIC", CAUSE_REDUCTION_ORDER, .scope = SCOPE_CPU},
    {"cpu.count", CAUSE_UNKNOWN, "the number of CPUs"},

    {"probe.cuda", CAUSE_CODE_CHANGE, "the driver", pin_versions, SCOPE_GPU},
    {"probe.cu*", CAUSE_CODE_CHANGE, "a library", pin_versions, SCOPE_GPU},
    {"probe.blas", CAUSE_CODE_CHANGE, "the BLAS library", pin_versions, SCOPE_CPU},
    {"probe.nccl", CAUSE_CODE_CHANGE, "a library", pin_versions, SCOPE_GPU_COLLECTIVES},
    {"gpu.count", CAUSE_UNKNOWN, "the number of GPUs"},
    {"probe.*", CAUSE_CODE_CHANGE, "the framework", pin_versions},
    {"source.*", CAUSE_CODE_CHANGE, NULL, pin_source},
    {"sources.files", CAUSE_CODE_CHANGE, NULL, pin_source},
    {"build.program", CAUSE_CODE_CHANGE, "the program", pin_source},
    {"build.*", CAUSE_CODE_CHANGE, NULL, pin_versions},
    {"package.*", CAUSE_CODE_CHANGE, NULL, pin_versions},
    {"mode.program", CAUSE_CODE_CHANGE, "the checksum of the function's jaxpr",
     "make both runs trace the same function: the same static arguments and options, and sorted() on any set "
     "that it loops over"},
    {"python.version", CAUSE_CODE_CHANGE, "Python", pin_versions},
    {"git.commit", CAUSE_UNKNOWN, "the git commit"},
    {"env.PYTHONHASHSEED", CAUSE_INPUT_DATA},
    {"env.NDBISECT_PIN", CAUSE_UNKNOWN, "--pin"},
    {"env.*", CAUSE_UNKNOWN},
};

const struct setting_rule *setting_rule(const char *key)
{
    for (size_t i = 0; i < COUNT_OF(setting_rules); i++)
        if (fnmatch(setting_rules[i].pattern, key, 0) == 0)
            return &setting_rules[i];
    return NULL;
}
