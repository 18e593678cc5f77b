/* Holds the thread count and the deterministic mode, against the program's own calls too. */
#include "pins.h"
#include "runtime/hooks.h"
#include "runtime/runtime.h"
#include "runtime/symbols.h"
#include "util/hash.h"

#include <dlfcn.h>
#include <stdlib.h>
#include <sys/auxv.h>
#include <unistd.h>

#define TORCH_SET_DETERMINISTIC "_ZN2at7Context26setDeterministicAlgorithmsEbb"

static const char *const thread_variables[] = {THREAD_VARIABLES};

/* Returns whether that is a change. */
static bool hold(const char *name, const char *value)
{
    const char *present = getenv(name);
    if (present && strcmp(present, value) == 0)
        return false;
    environment_set(name, value);
    return true;
}

static bool hold_threads(void)
{
    bool changed = false;
    char count[sizeof "-9223372036854775808"];
    snprintf(count, sizeof count, "%ld", pinned()->thread_count);
    for (size_t i = 0; i < COUNT_OF(thread_variables); i++)
        changed |= hold(thread_variables[i], count);
    /* Otherwise MKL, and PyTorch with it, takes no more threads than there are cores. */
    hold("MKL_DYNAMIC", "FALSE");
    return changed;
}

static void hold_deterministic(void)
{
    const char *workspace = getenv("CUBLAS_WORKSPACE_CONFIG");
    if (!workspace || strcmp(workspace, ":16:8") != 0)
        hold("CUBLAS_WORKSPACE_CONFIG", ":4096:8");
    /* The switch that enable_op_determinism sets starts from this. */
    hold("TF_DETERMINISTIC_OPS", "1");
    hold("TORCHINDUCTOR_DETERMINISTIC", "1");
    char *flags = list_with_word(getenv("XLA_FLAGS"), " ", "--xla_gpu_deterministic_ops=true");
    /* A value that is no flag is the name of a file of flags. */
    if (flags && flags[strspn(flags, " ")] == '-')
        environment_set("XLA_FLAGS", flags);
    free(flags);
}

void pin_variables(void)
{
    if (pinned()->threads)
        hold_threads();
    if (pinned()->deterministic)
        hold_deterministic();
}

/* A forked worker asks for one thread because its parent's pool is gone, and would hang with more. */
static int thread_count(int asked)
{
    int held = (int)pinned()->thread_count;
    return !pinned()->threads || (pinned_forked() && asked > 0 && asked < held) ? asked : held;
}

static void set_threads(int count)
{
    const struct binding *binding = hook_binding();
    HOOK_REAL(binding, set_threads)(thread_count(count));
}

static void set_threads_fortran(const int *count)
{
    const struct binding *binding = hook_binding();
    HOOK_REAL(binding, set_threads_fortran)(&(int){thread_count(*count)});
}

HOOK_PIN(_ZN2at15set_num_threadsEi, set_threads);
HOOK_PIN(omp_set_num_threads, set_threads);
HOOK_PIN(omp_set_num_threads_, set_threads_fortran);
HOOK_PIN(openblas_set_num_threads, set_threads);
HOOK_PIN(openblas_set_num_threads_, set_threads_fortran);
HOOK_PIN(openblas_set_num_threads64_, set_threads);
HOOK_PIN(scipy_openblas_set_num_threads, set_threads);
HOOK_PIN(scipy_openblas_set_num_threads64_, set_threads);
HOOK_PIN(MKL_Set_Num_Threads, set_threads);

static void set_deterministic(void *context, bool on, bool warn_only)
{
    const struct binding *binding = hook_binding();
    HOOK_REAL(binding, set_deterministic)(context, on || pinned()->deterministic, warn_only);
}

static void set_benchmark(void *context, bool on)
{
    const struct binding *binding = hook_binding();
    HOOK_REAL(binding, set_benchmark)(context, on && !pinned()->deterministic);
}

HOOK_PIN(_ZN2at7Context26setDeterministicAlgorithmsEbb, set_deterministic);
HOOK_PIN(_ZN2at7Context17setBenchmarkCuDNNEb, set_benchmark);

/* For a program that is linked with libtorch. */
static void start_libtorch(void)
{
    void *(*context)(void) = symbol_in(RTLD_NEXT, "_ZN2at13globalContextEv");
    __typeof__(&set_deterministic) set = symbol_in(RTLD_NEXT, TORCH_SET_DETERMINISTIC);
    if (context && set)
        set(context(), true, false);
}

/* For variables that were read before this library could set them. The program's main has not begun. */
static void start_again(char **command)
{
    char program[PATH_MAX] = "";
    /* The dynamic linker has no base of its own where it was run as the program. */
    if (getauxval(AT_BASE) && !getauxval(AT_SECURE) &&
        readlink("/proc/self/exe", program, sizeof program - 1) > 0)
        execv(program, command);
}

void pins_apply(char **command)
{
    bool in_time = !pinned()->memory || pin_memory_start();
    if (pinned()->threads && hold_threads() &&
        (symbol_in(RTLD_NEXT, "omp_get_max_threads") || symbol_in(RTLD_NEXT, "dgemm_")))
        in_time = false;
    if (!in_time)
        start_again(command);
    pin_clock_start();
    if (pinned()->deterministic) {
        hold_deterministic();
        start_libtorch();
    }
    pin_python_start();
}
