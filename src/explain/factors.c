#include "explain/factors.h"

#include "bisect/facts.h"
#include "bisect/settings.h"
#include "job/pins.h"
#include "job/variables.h"
#include "util/hash.h"
#include "util/words.h"

#define XLA_LIMIT "--xla_cpu_max_isa="
#define NUMPY_AVX512 \
    "X86_V4 AVX512F AVX512CD AVX512_KNL AVX512_KNM AVX512_SKX AVX512_CLX AVX512_CNL AVX512_ICL AVX512_SPR"

enum {
    HASH_SEEDS = 6,
    HASH_SEEDS_WITHOUT_SETS = 2,
    /* The first JAX known to have XLA_LIMIT is 0.5, and a flag that XLA lacks ends the program. */
    JAX_MINOR_WITH_LIMIT = 5
};

enum level {
    LEVEL_AVX2,
    LEVEL_SSE4,
    LEVELS
};

static const struct {
    const char *name, *values[LEVELS];
} instruction_variables[] = {
    {"ATEN_CPU_CAPABILITY", {"avx2", "default"}},
    {"ONEDNN_MAX_CPU_ISA", {"AVX2", "SSE41"}},
    {"MKL_ENABLE_INSTRUCTIONS", {"AVX2", "SSE4_2"}},
    /* On other CPUs than Intel's, MKL heeds only this. */
    {"MKL_CBWR", {NULL, "COMPATIBLE"}},
    {"OPENBLAS_CORETYPE", {"Haswell", "Nehalem"}},
    {"NPY_DISABLE_CPU_FEATURES", {NUMPY_AVX512, NUMPY_AVX512 " X86_V3 AVX F16C FMA3 AVX2"}},
    {"NPY_ENABLE_CPU_FEATURES"},
};

static bool note_has(const struct trace *trace, const char *key, const char *part)
{
    const char *note = trace_note(trace, key);
    return note && strstr(note, part);
}

static int by_text(const void *a, const void *b)
{
    return strverscmp(*(const char *const *)a, *(const char *const *)b);
}

/* The values that a key has in the modes of a trace's ops; NULL if none. */
static const char *mode_values(struct arena *arena, const struct trace *trace, const char *key)
{
    struct map seen = {0};
    LIST(const char *) values = {0};
    for (const struct trace_file *process = trace->processes.items;
         process && process < trace->processes.items + trace->processes.count; process++) {
        for (size_t i = 0; i < process->ops.count; i++) {
            const struct op_info *info = process->ops.items[i].info;
            void **known = map_slot(&seen, hash_pointer(0, info->mode));
            const char *value = *known ? NULL : mode_value(arena, info, key);
            *known = &seen;
            if (value)
                LIST_ADD(values, value);
        }
    }
    LIST_SORT(values, by_text);
    const char *list = NULL;
    for (size_t i = 0; i < values.count; i++)
        if (i == 0 || strcmp(values.items[i], values.items[i - 1]) != 0)
            list = words_join(arena, list, " and ", values.items[i]);
    free(values.items);
    map_free(&seen);
    return list;
}

static bool goes_through_sets(const struct trace *trace)
{
    for (size_t i = 0; i < trace->processes.count; i++)
        for (size_t j = 0; j < trace->processes.items[i].inflows.count; j++)
            if (trace->processes.items[i].inflows.items[j].kind == INFLOW_SET)
                return true;
    return false;
}

static const char *observe_hash_seed(struct arena *arena, const struct trace *trace)
{
    (void)arena;
    return trace_note(trace, "python.hash_seed");
}

/* Another seed leaves a small set in the same order as often as not. */
static struct variation vary_hash_seed(struct arena *arena, const struct recipe *recipe,
                                       const struct trace *plain, int index)
{
    const char *own = observe_hash_seed(arena, plain);
    if (!own || (index >= HASH_SEEDS_WITHOUT_SETS && !goes_through_sets(plain)))
        return (struct variation){0};
    const char *seed = arena_format(arena, "%d", index + 1);
    seed = strcmp(seed, own) == 0 ? "0" : seed;
    return (struct variation){recipe_with_variable(arena, recipe, "PYTHONHASHSEED", seed),
                              arena_format(arena, "with PYTHONHASHSEED=%s", seed)};
}

static const char *observe_threads(struct arena *arena, const struct trace *trace)
{
    return mode_values(arena, trace, "threads");
}

/* By the variables, as another machine would: a count that the program sets for itself is the same there. */
static struct variation vary_threads(struct arena *arena, const struct recipe *recipe,
                                     const struct trace *plain, int index)
{
    static const char *const set[] = {"OMP_NUM_THREADS", "TF_NUM_INTRAOP_THREADS", "LLAMA_ARG_THREADS"};
    /* These would overrule a program that sets only OMP_NUM_THREADS. */
    static const char *const unset[] = {"MKL_NUM_THREADS", "OPENBLAS_NUM_THREADS", "BLIS_NUM_THREADS",
                                        "PJRT_NPROC"};
    const char *own = observe_threads(arena, plain);
    int count = index + 1;
    const char *number = arena_format(arena, "%d", count);
    bool own_is_few = own && strlen(own) == 1 && *own <= '3';
    if ((own && strcmp(own, number) == 0) || (count == 2 && !own_is_few))
        return (struct variation){0};
    for (size_t i = 0; i < COUNT_OF(set); i++)
        recipe = recipe_with_variable(arena, recipe, set[i], number);
    for (size_t i = 0; i < COUNT_OF(unset); i++)
        recipe = recipe_with_variable(arena, recipe, unset[i], NULL);
    struct recipe *varied = recipe_copy(arena, recipe_with_variable(arena, recipe, "MKL_DYNAMIC", "FALSE"));
    if (trace_note(plain, "probe.jax"))
        varied->cpus = count;
    return (struct variation){varied, arena_format(arena, "with %s", words_count(arena, count, "thread")),
                              count > 1};
}

static const char *observe_instructions(struct arena *arena, const struct trace *trace)
{
    const char *onednn = mode_values(arena, trace, "onednn"), *flags = trace_note(trace, "env.XLA_FLAGS");
    const char *limit = flags ? strstr(flags, XLA_LIMIT) : NULL;
    const char *parts[] = {
        trace_note(trace, "pytorch.cpu_capability"),
        mode_values(arena, trace, "blas_kernels"),
        onednn && strchr(onednn, '1') ? trace_note(trace, "env.ONEDNN_MAX_CPU_ISA") : NULL,
        trace_note(trace, "probe.jax") ? limit : NULL,
    };
    const char *list = NULL;
    for (size_t i = 0; i < COUNT_OF(parts); i++)
        list = parts[i] ? words_join(arena, list, " and ", parts[i]) : list;
    return list;
}

static bool xla_takes_limit(const struct trace *trace)
{
    const char *jax = trace_note(trace, "probe.jax");
    if (!jax || trace_note(trace, "probe.tensorflow"))
        return false;
    char *rest;
    long major = strtol(jax + strcspn(jax, "0123456789"), &rest, 10);
    return major > 0 || (*rest == '.' && strtol(rest + 1, NULL, 10) >= JAX_MINOR_WITH_LIMIT);
}

static struct variation vary_instructions(struct arena *arena, const struct recipe *recipe,
                                          const struct trace *plain, int level)
{
    bool limited = trace_note(plain, "env.ATEN_CPU_CAPABILITY") || trace_note(plain, "env.OPENBLAS_CORETYPE");
    bool has_avx2 = note_has(plain, "cpu.features", "avx2") && note_has(plain, "cpu.features", "fma");
    if (level == LEVEL_AVX2 ? !has_avx2 || !(limited || note_has(plain, "cpu.features", "avx512f"))
                            : !note_has(plain, "cpu.features", "sse4_2"))
        return (struct variation){0};
    for (size_t i = 0; i < COUNT_OF(instruction_variables); i++)
        recipe = recipe_with_variable(arena, recipe, instruction_variables[i].name,
                                      instruction_variables[i].values[level]);
    if (xla_takes_limit(plain))
        recipe =
            recipe_with_variable(arena, recipe, "XLA_FLAGS",
                                 words_join(arena, recipe_variable(recipe, "XLA_FLAGS"), " ",
                                            level == LEVEL_AVX2 ? XLA_LIMIT "AVX2" : XLA_LIMIT "SSE4_2"));
    return (struct variation){recipe, level == LEVEL_AVX2 ? "with AVX2" : "with SSE4"};
}

static const char *observe_pins(struct arena *arena, const struct trace *trace)
{
    (void)arena;
    return trace_note(trace, "pin.memory") ? NULL : trace_note(trace, "env." VARIABLE_PIN);
}

static struct variation vary_listings(struct arena *arena, const struct recipe *recipe,
                                      const struct trace *plain, int index)
{
    (void)plain;
    return (struct variation){recipe_with_pin(arena, recipe, index ? PIN_LISTINGS : PIN_LISTINGS "=reversed"),
                              index ? "with listings by name" : "with listings reversed"};
}

/* The first byte makes ordinary numbers of every floating type: a NaN would be blamed for itself. */
static struct variation vary_memory(struct arena *arena, const struct recipe *recipe,
                                    const struct trace *plain, int index)
{
    (void)plain;
    return (struct variation){recipe_with_pin(arena, recipe, index ? PIN_MEMORY : PIN_MEMORY "=0x3f"),
                              index ? "with fresh bytes of zero" : "with fresh bytes of 0x3f"};
}

const struct factor factors[SHAKE_FACTORS] = {
    {"hash-seed", "the hash seed", CAUSE_INPUT_DATA, HASH_SEEDS, vary_hash_seed, observe_hash_seed,
     .unseen = "no Python was seen",
     .fix = "use sorted() on every set of strings that decides an order, and hashlib in place of hash(); or "
            "put PYTHONHASHSEED=0 in the command",
     .entries = 1U << ENTRY_SET_ORDER},
    {"threads", "the thread count", CAUSE_REDUCTION_ORDER, 3, vary_threads, observe_threads, PIN_THREADS,
     "no op says how many threads it has", .remedy = REMEDY_THREADS},
    {"instruction-set", "the instruction set", CAUSE_ALGORITHM_CHOICE, LEVELS, vary_instructions,
     observe_instructions, .unseen = "no library was seen to take a lesser one",
     .fix = "use one kind of CPU, or name a set that all of them have, in the command: env "
            "ATEN_CPU_CAPABILITY=avx2 ONEDNN_MAX_CPU_ISA=AVX2 MKL_CBWR=COMPATIBLE OPENBLAS_CORETYPE=Haswell, "
            "or for JAX XLA_FLAGS=" XLA_LIMIT "AVX2"},
    {"directory-order", "the directory order", CAUSE_INPUT_DATA, 2, vary_listings, observe_pins, PIN_LISTINGS,
     "the pin did not reach the program",
     "sort the names of every folder or archive that the program lists, as with sorted(os.listdir(path))",
     .entries = 1U << ENTRY_LISTING_ORDER},
    {"memory-fill", "the memory fill", CAUSE_UNINITIALIZED, 2, vary_memory, observe_pins, PIN_MEMORY,
     "the program's allocator is not glibc's", .remedy = REMEDY_INITIALIZE},
};
