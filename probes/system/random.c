/* Follows the generators of Python's `random`. All of it runs under the interpreter's lock. */
#include "probes/python/wrapping.h"
#include "system.h"

#include <string.h>

enum {
    SLOTS = 256
};

typedef PyObject *method(PyObject *self, PyObject *argument);

static PyObject *(*real_seed)(PyObject *self, PyObject *const *arguments, ssize_t count);
static method *real_random, *real_getrandbits, *real_setstate;

/* A new generator is seeded before it is used, which also clears what an old one left at its address. */
static struct generator {
    const PyObject *object;
    const struct call_site *made;
    unsigned flags;
    bool unseeded;
} global, others[SLOTS];

static bool just_forked;

static struct generator *slot_of(const PyObject *object)
{
    return object == global.object ? &global : &others[(uintptr_t)object / sizeof(max_align_t) % SLOTS];
}

static void mark_seeded(const PyObject *object)
{
    if (slot_of(object)->object == object)
        slot_of(object)->unseeded = false;
}

static void mark_unseeded(const PyObject *object)
{
    /* The module makes its own first. */
    if (!global.object && !python_global("random", "_inst"))
        global.object = object;
    struct generator *generator = slot_of(object);
    bool by_fork = generator == &global && just_forked;
    unsigned flags = generator != &global ? 0 : INFLOW_GLOBAL | (by_fork ? INFLOW_FORKED : 0);
    just_forked &= !by_fork;
    *generator = (struct generator){object, by_fork ? NULL : interpreter_site(), flags, true};
}

static PyObject *seed(PyObject *self, PyObject *const *arguments, ssize_t count)
{
    unsigned mark = entropy_filling();
    PyObject *result = real_seed(self, arguments, count);
    entropy_filled(mark);
    if (result && (count == 0 || arguments[0] == py._Py_NoneStruct)) {
        mark_unseeded(self);
    } else if (result) {
        mark_seeded(self);
        interpreter_seeded(self == global.object ? "random.seed" : "random.Random", arguments[0]);
    }
    return result;
}

static PyObject *setstate(PyObject *self, PyObject *state)
{
    PyObject *result = real_setstate(self, state);
    if (result)
        mark_seeded(self);
    return result;
}

static inline __attribute__((always_inline)) void notice_draw(const PyObject *object)
{
    const struct generator *generator = slot_of(object);
    if (generator->unseeded && generator->object == object && system_affords(INFLOW_DRAW))
        entropy_drawn(generator == &global ? "random" : "random.Random", generator->flags, generator->made);
}

static PyObject *draw_real(PyObject *self, PyObject *nothing)
{
    notice_draw(self);
    return real_random(self, nothing);
}

static PyObject *draw_bits(PyObject *self, PyObject *count)
{
    notice_draw(self);
    return real_getrandbits(self, count);
}

void random_imported(const char *name, PyObject *module)
{
    PyObject *type = strcmp(name, "_random") == 0 ? python_attribute(module, "Random") : NULL;
    python_wrap_method(type, "seed", METH_FASTCALL, seed, &real_seed);
    python_wrap_method(type, "setstate", METH_O, setstate, &real_setstate);
    if (!real_seed || !real_setstate)
        return;
    python_wrap_method(type, "random", METH_NOARGS, draw_real, &real_random);
    python_wrap_method(type, "getrandbits", METH_O, draw_bits, &real_getrandbits);
}

void random_adopt_global(void)
{
    const PyObject *object = python_global("random", "_inst");
    if (object)
        global = (struct generator){object, NULL, INFLOW_GLOBAL, true};
}

void random_forked(void)
{
    just_forked = global.object != NULL;
}
