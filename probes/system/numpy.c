/* Follows NumPy's generators. Reading entropy proves nothing: RandomState(0) and unpickling do it too. So a
 * state that came from entropy is remembered, and counts only if it is still there at the first draw. */
#include "probes/python/frames.h"
#include "probes/python/wrapping.h"
#include "system.h"
#include "util/hash.h"

#include <stdatomic.h>
#include <stdlib.h>

enum {
    RECENT_STATES = 256,
    MAX_WATCHES = 1 << 16,
    MAX_IDLE_DRAWS = 1 << 14,
    MAX_FOLLOWED_DRAWS = 1 << 24,
    TWISTER_MULTIPLIER = 1812433253,
    TWISTER_SHIFT = 30
};

/* NumPy's bitgen_t. A Generator or RandomState holds a copy of its bit generator's. */
struct source {
    void *state;
    uint64_t (*next_uint64)(void *state);
    uint32_t (*next_uint32)(void *state);
    double (*next_double)(void *state);
    uint64_t (*next_raw)(void *state);
};

typedef int initializer(PyObject *self, PyObject *arguments, PyObject *keywords);

/* Two words that seeding sets lie at `word` of the state, or of what its word `pointer` points to. */
#define BIT_GENERATORS(X)                   \
    X(MT19937, "_mt19937", FIELD_ABSENT, 0) \
    X(PCG64, "_pcg64", 0, 2)                \
    X(PCG64DXSM, "_pcg64", 0, 2)            \
    X(Philox, "_philox", 1, 0)              \
    X(SFC64, "_sfc64", FIELD_ABSENT, 0)

#define X(name, module, pointer, word) KIND_##name,
enum {
    BIT_GENERATORS(X) KIND_COUNT
};
#undef X

#define X(name, module, pointer, word) static initializer initialize_##name;
BIT_GENERATORS(X)
#undef X

static struct kind {
    const char *name, *module;
    int pointer, word;
    initializer *wrapper, *real;
    PyObject *type;
} kinds[] = {
#define X(name, module, pointer, word) {#name, "numpy.random." module, pointer, word, initialize_##name},
    BIT_GENERATORS(X)
#undef X
};

static struct unseeded {
    uint64_t fingerprint; /* never leaves the process */
    const struct call_site *made;
} recent[RECENT_STATES];
static unsigned recent_count;

/* Stands in for a state until the first draw. The generator's own lock guards it. */
struct watch {
    struct source real, *place;
    const struct kind *kind;
    struct unseeded unseeded;
    const char *call;
    unsigned flags, idle_draws, followed_draws;
    uint32_t noticed_at; /* the count of marks */
};

static atomic_int watch_count;
static initializer *real_generator, *real_random_state;

static uint64_t fingerprint(const struct kind *kind, const void *state)
{
    const char *words = kind->pointer == FIELD_ABSENT ? state : field_at(state, kind->pointer);
    return hash_bytes(0, words + (size_t)kind->word * sizeof(uint64_t), 2 * sizeof(uint64_t));
}

/* np.random.seed leaves its argument in the first word. */
static void notice_global_seed(const uint32_t *key)
{
    if (key[1] == (uint32_t)TWISTER_MULTIPLIER * (key[0] ^ key[0] >> TWISTER_SHIFT) + 1)
        entropy_seeded("numpy.random.seed", key[0], INFLOW_LATE, NULL);
}

/* The global generator is followed on from one named region, such as a test, to the next. */
static bool notice_draw(struct watch *watch)
{
    uint32_t marks = watch->flags & INFLOW_GLOBAL ? probe_mark_count() : 0;
    if (marks == 0 || marks != watch->noticed_at) {
        if (!entropy_drawn(watch->call, watch->flags, watch->unseeded.made))
            return ++watch->idle_draws < MAX_IDLE_DRAWS;
        watch->noticed_at = marks;
    }
    return marks > 0 && ++watch->followed_draws < MAX_FOLLOWED_DRAWS;
}

/* Returns whether the watch goes on, as it does past the draws of an import. */
static bool before_draw(struct watch *watch)
{
    if (fingerprint(watch->kind, watch->real.state) == watch->unseeded.fingerprint)
        return notice_draw(watch);
    if (watch->flags & INFLOW_GLOBAL && watch->kind == &kinds[KIND_MT19937])
        notice_global_seed(watch->real.state);
    return false;
}

static void after_draw(struct watch *watch, bool goes_on)
{
    if (goes_on) {
        watch->unseeded.fingerprint = fingerprint(watch->kind, watch->real.state);
        return;
    }
    *watch->place = watch->real;
    free(watch);
    watch_count--;
}

#define DRAW(type, function)                                  \
    static type function(void *state)                         \
    {                                                         \
        struct watch *watch = state;                          \
        bool goes_on = before_draw(watch);                    \
        type value = watch->real.function(watch->real.state); \
        after_draw(watch, goes_on);                           \
        return value;                                         \
    }

// clang-format off
DRAW(uint64_t, next_uint64)
DRAW(uint32_t, next_uint32)
DRAW(double, next_double)
DRAW(uint64_t, next_raw)
// clang-format on

static const struct source *source_of(PyObject *bit_generator)
{
    PyObject *capsule = py.PyObject_GetAttrString(bit_generator, "capsule");
    const struct source *source = capsule ? py.PyCapsule_GetPointer(capsule, "BitGenerator") : NULL;
    py.Py_DecRef(capsule);
    py.PyErr_Clear();
    return source;
}

static struct source *copy_in(PyObject *object, const struct source *source)
{
    const char *end = (char *)object + ((const struct type_head *)type_of(object))->basic_size;
    for (char *at = (char *)object; at + sizeof *source <= end; at += sizeof(void *))
        if (memcmp(at, source, sizeof *source) == 0)
            return (struct source *)at;
    return NULL;
}

static const struct unseeded *recall(uint64_t wanted)
{
    for (unsigned i = 0; i < RECENT_STATES && i < recent_count; i++)
        if (recent[i].fingerprint == wanted)
            return &recent[i];
    return NULL;
}

static void watch_draws(PyObject *generator, const char *call, unsigned flags)
{
    PyObject *bits = generator ? py.PyObject_GetAttrString(generator, "_bit_generator") : NULL;
    const struct kind *kind = kinds;
    while (bits && kind < kinds + KIND_COUNT && kind->type != type_of(bits))
        kind++;
    const struct source *source = bits && kind < kinds + KIND_COUNT ? source_of(bits) : NULL;
    const struct unseeded *unseeded = source ? recall(fingerprint(kind, source->state)) : NULL;
    struct source *place = unseeded && watch_count < MAX_WATCHES ? copy_in(generator, source) : NULL;
    struct watch *watch = place ? malloc(sizeof *watch) : NULL;
    if (watch) {
        *watch = (struct watch){*source, place, kind, *unseeded, call, flags};
        *place = (struct source){watch, next_uint64, next_uint32, next_double, next_raw};
        watch_count++;
    }
    py.Py_DecRef(bits);
    py.PyErr_Clear();
}

static int initialize_bits(const struct kind *kind, PyObject *self, PyObject *arguments, PyObject *keywords)
{
    unsigned mark = entropy_filling();
    int result = kind->real(self, arguments, keywords);
    bool unseeded = entropy_filled(mark);
    if (result != 0 || !probe_recording())
        return result;
    const struct source *source = unseeded && type_of(self) == kind->type ? source_of(self) : NULL;
    if (source) {
        struct unseeded made = {fingerprint(kind, source->state), interpreter_site()};
        recent[recent_count++ % RECENT_STATES] = made;
    } else if (py.PyTuple_Size(arguments) > 0) {
        interpreter_seeded("numpy.random.default_rng", py.PyTuple_GetItem(arguments, 0));
    }
    return result;
}

#define X(name, module, pointer, word)                                                    \
    static int initialize_##name(PyObject *self, PyObject *arguments, PyObject *keywords) \
    {                                                                                     \
        return initialize_bits(&kinds[KIND_##name], self, arguments, keywords);           \
    }
BIT_GENERATORS(X)
#undef X

static int initialize_generator(PyObject *self, PyObject *arguments, PyObject *keywords)
{
    int result = real_generator(self, arguments, keywords);
    if (result == 0)
        watch_draws(self, "numpy.random.default_rng", 0);
    return result;
}

static int initialize_random_state(PyObject *self, PyObject *arguments, PyObject *keywords)
{
    int result = real_random_state(self, arguments, keywords);
    if (result == 0)
        watch_draws(self, "numpy.random.RandomState", 0);
    if (result == 0 && py.PyTuple_Size(arguments) > 0)
        interpreter_seeded("numpy.random.RandomState", py.PyTuple_GetItem(arguments, 0));
    return result;
}

void numpy_imported(const char *name, PyObject *module)
{
    for (struct kind *kind = kinds; kind < kinds + KIND_COUNT; kind++) {
        if (!kind->type && strcmp(name, kind->module) == 0) {
            kind->type = python_attribute(module, kind->name);
            python_wrap_slot(kind->type, SLOT_INIT, kind->wrapper, &kind->real);
        }
    }
    if (strcmp(name, "numpy.random._generator") == 0)
        python_wrap_slot(python_attribute(module, "Generator"), SLOT_INIT, initialize_generator,
                         &real_generator);
    if (strcmp(name, "numpy.random.mtrand") == 0) {
        python_wrap_slot(python_attribute(module, "RandomState"), SLOT_INIT, initialize_random_state,
                         &real_random_state);
        watch_draws(python_attribute(module, "_rand"), "numpy.random", INFLOW_GLOBAL);
    }
}
