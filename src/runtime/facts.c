/* What is recorded of the machine and the environment. Only variables known to affect numerics are: others
 * may hold secrets. */
#include "job/identity.h"
#include "job/process.h"
#include "runtime/runtime.h"
#include "util/hash.h"

#include <errno.h>
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#define HIDDEN "HIDDEN"

enum {
    MAX_ANCESTORS = 8
};

typedef void (*note_function)(const char *key, const char *value);

static const char *const numeric_variables[] = {
    "ATEN_CPU_CAPABILITY",
    "BLIS_NUM_THREADS",
    "CUBLAS_EMULATE_DOUBLE_PRECISION",
    "CUBLAS_EMULATE_SINGLE_PRECISION",
    "CUBLAS_EMULATION_STRATEGY",
    "CUBLAS_FIXEDPOINT_EMULATION_MANTISSA_BIT_COUNT",
    "CUBLAS_WORKSPACE_CONFIG",
    "CUBLASLT_WORKSPACE_SIZE",
    "CUDA_DEVICE_MAX_CONNECTIONS",
    "CUDA_DEVICE_ORDER",
    "CUDA_FORCE_PTX_JIT",
    "CUDA_LAUNCH_BLOCKING",
    "CUDA_MPS_ACTIVE_THREAD_PERCENTAGE",
    "CUDA_VISIBLE_DEVICES",
    "CUDNN_CONV_WSCAP_DBG",
    "CUDNN_ERRATA_JSON_FILE",
    "DNNL_DEFAULT_FPMATH_MODE",
    "DNNL_MAX_CPU_ISA",
    "JAX_DISABLE_JIT",
    "KERAS_BACKEND",
    "KMP_DETERMINISTIC_REDUCTION",
    "MALLOC_PERTURB_",
    "MKL_CBWR",
    "MKL_DYNAMIC",
    "MKL_ENABLE_INSTRUCTIONS",
    "MKL_NUM_THREADS",
    "NCCL_ALGO",
    "NCCL_BUFFSIZE",
    "NCCL_COLLNET_ENABLE",
    "NCCL_CROSS_NIC",
    "NCCL_MAX_CTAS",
    "NCCL_MAX_NCHANNELS",
    "NCCL_MIN_CTAS",
    "NCCL_MIN_NCHANNELS",
    "NCCL_MNNVL_ENABLE",
    "NCCL_NTHREADS",
    "NCCL_NVLS_ENABLE",
    "NCCL_P2P_DISABLE",
    "NCCL_P2P_LEVEL",
    "NCCL_PROTO",
    "NCCL_SHM_DISABLE",
    "NCCL_TUNER_PLUGIN",
    "NCCL_WIN_ENABLE",
    "NDBISECT_PIN",
    "NPY_DISABLE_CPU_FEATURES",
    "NVIDIA_TF32_OVERRIDE",
    "OMP_DYNAMIC",
    "OMP_NUM_THREADS",
    "OMP_SCHEDULE",
    "OMP_THREAD_LIMIT",
    "ONEDNN_DEFAULT_FPMATH_MODE",
    "ONEDNN_MAX_CPU_ISA",
    "OPENBLAS_CORETYPE",
    "OPENBLAS_NUM_THREADS",
    "PYTHONHASHSEED",
    "TF_CUDNN_DETERMINISTIC",
    "TF_CUDNN_USE_AUTOTUNE",
    "TF_CUDNN_USE_FRONTEND",
    "TF_CUDNN_WORKSPACE_LIMIT_IN_MB",
    "TF_DETERMINISTIC_OPS",
    "TF_ENABLE_ONEDNN_OPTS",
    "TF_NUM_INTEROP_THREADS",
    "TF_NUM_INTRAOP_THREADS",
    "TF_USE_CUBLASLT",
    "TF_USE_LEGACY_KERAS",
    "TORCH_ALLOW_TF32_CUBLAS_OVERRIDE",
    "TORCH_BLAS_PREFER_CUBLASLT",
    "TORCH_COMPILE_DISABLE",
    "TORCH_CUDNN_V8_API_DISABLED",
    "TORCHDYNAMO_DISABLE",
    "TORCHINDUCTOR_DETERMINISTIC",
    "TORCHINDUCTOR_MAX_AUTOTUNE",
    "XLA_FLAGS",
};

static const char *const credential_signs[] = {"://", "@", "token", "secret", "passw", "credential", "key"};

/* The features by which libraries choose their kernels. */
static const char *const feature_prefixes[] = {"sse4",  "avx", "fma",  "f16c", "amx",
                                               "asimd", "sve", "bf16", "i8mm"};

static void note_number(note_function note, const char *key, long long number)
{
    char text[32];
    snprintf(text, sizeof text, "%lld", number);
    note(key, text);
}

/* The value on the first line of /proc/cpuinfo that starts with `key`. */
static bool cpu_field(const char *text, const char *key, char *value, size_t size)
{
    const char *line = strstr(text, key);
    const char *start = line ? strstr(line, ": ") : NULL;
    if (start)
        snprintf(value, size, "%.*s", (int)strcspn(start + 2, "\n"), start + 2);
    return start != NULL;
}

static void keep_numeric_features(char *flags)
{
    char *end = flags, *rest;
    for (char *flag = strtok_r(flags, " ", &rest); flag; flag = strtok_r(NULL, " ", &rest)) {
        for (size_t i = 0; i < COUNT_OF(feature_prefixes); i++) {
            if (strncmp(flag, feature_prefixes[i], strlen(feature_prefixes[i])) == 0) {
                size_t length = strlen(flag);
                if (end > flags)
                    *end++ = ' ';
                end = (char *)memmove(end, flag, length) + length;
                break;
            }
        }
    }
    *end = '\0';
}

static void note_cpu(note_function note)
{
    char text[8192], value[4096];
    if (read_small_file("/proc/cpuinfo", text, sizeof text) <= 0)
        return;
    if (cpu_field(text, "\nmodel name", value, sizeof value))
        note("cpu.model", value);
    if (cpu_field(text, "\nflags", value, sizeof value) ||
        cpu_field(text, "\nFeatures", value, sizeof value)) {
        keep_numeric_features(value);
        note("cpu.features", value);
    }
}

static void note_ancestors(note_function note)
{
    char list[MAX_ANCESTORS * sizeof " 2147483647"] = "", *end = list;
    struct process_status status = {.parent = getppid()};
    for (int i = 0; i < MAX_ANCESTORS && status.parent > 0; i++) {
        end += sprintf(end, "%s%d", i ? " " : "", (int)status.parent);
        process_status(status.parent, &status);
    }
    note("process.ancestors", list);
}

static void note_process(note_function note)
{
    char host[HOST_NAME_SIZE];
    struct process_status status;
    int rank, world_size;
    if (identity_rank(&rank, &world_size)) {
        note_number(note, "process.rank", rank);
        note_number(note, "process.world_size", world_size);
    }
    if (identity_restarts() > 0)
        note_number(note, "process.restarts", identity_restarts());
    host_name(host);
    process_status(getpid(), &status);
    note("host", host);
    note("process.program", program_invocation_short_name);
    note_number(note, "process.pid", getpid());
    note_ancestors(note);
    note_number(note, "process.started", (long long)status.started);
}

static bool may_be_credential(const char *text)
{
    for (size_t i = 0; i < COUNT_OF(credential_signs); i++)
        if (strcasestr(text, credential_signs[i]))
            return true;
    return false;
}

/* A setting may be a list of flags, some of which name places. Of such a word only the flag's name stays. */
static void note_variable(note_function note, const char *name, const char *value)
{
    size_t length = value ? strlen(value) : 0;
    char key[256], *kept = value && !may_be_credential(name) ? malloc((length + 1) * sizeof HIDDEN) : NULL;
    if (!kept)
        return;
    for (char *end = kept;;) {
        size_t word = strcspn(value, " "), flag = *value == '-' ? strcspn(value, "= ") : word;
        *(char *)mempcpy(end, value, word) = '\0';
        end = may_be_credential(end) ? stpcpy(end + (flag < word ? flag + 1 : 0), HIDDEN) : end + word;
        if (!value[word])
            break;
        *end++ = ' ';
        value += word + 1;
    }
    snprintf(key, sizeof key, "env.%s", name);
    note(key, kept);
    free(kept);
}

void facts_gather_settings(note_function note)
{
    cpu_set_t allowed;
    if (sched_getaffinity(0, sizeof allowed, &allowed) == 0)
        note_number(note, "cpu.count", CPU_COUNT(&allowed));
    for (size_t i = 0; i < COUNT_OF(numeric_variables); i++)
        note_variable(note, numeric_variables[i], getenv(numeric_variables[i]));
}

void probe_note_variable(const char *name, const char *value)
{
    int saved_errno = errno;
    note_variable(probe_note, name, value);
    errno = saved_errno;
}

void facts_gather(note_function note)
{
    note_process(note);
    note_cpu(note);
    facts_gather_settings(note);
}
