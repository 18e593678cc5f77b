/* Fills fresh memory. glibc can do that itself, so malloc is not interposed, and costs nothing more while the
 * pin is off. */
#include "pins.h"
#include "probes/python/api.h"
#include "runtime/runtime.h"

#include <malloc.h>
#include <stdlib.h>
#include <string.h>

enum {
    TRIAL_BYTES = 64,
    /* Places in NumPy's table of its C API. */
    NUMPY_FEATURE_VERSION = 211,
    NUMPY_DEFAULT_HANDLER = 306,
    NUMPY_WITH_HANDLERS = 0xf
};

typedef void *numpy_allocator(void *context, size_t size);

/* The start of a PyDataMem_Handler. */
struct numpy_handler {
    char name[127];
    unsigned char version;
    void *context;
    numpy_allocator *allocate;
};

static numpy_allocator *numpy_allocate;
static bool unfilled;

/* Whether even a block that has just been freed comes back filled. */
static bool allocator_fills(unsigned char byte)
{
    static void *(*volatile const allocate)(size_t) = malloc;
    bool filled = true;
    for (int trial = 0; trial < 2; trial++) {
        volatile unsigned char *block = allocate(TRIAL_BYTES);
        for (int i = 0; block && i < TRIAL_BYTES; i++) {
            filled &= block[i] == byte; // NOLINT(clang-analyzer-core.UndefinedBinaryOperatorResult)
            block[i] = (unsigned char)~byte;
        }
        free((void *)block);
    }
    return filled;
}

bool pin_memory_start(void)
{
    unsigned char byte = (unsigned char)pinned()->byte;
    /* It fills with the complement of the low byte, and 0 would turn it off. */
    mallopt(M_PERTURB, (byte ^ UCHAR_MAX) + UCHAR_MAX + 1);
    unfilled = !allocator_fills(byte);
    char *tunables = list_with_word(getenv("GLIBC_TUNABLES"), ":", PIN_MEMORY_TUNABLE);
    if (!tunables)
        return true;
    environment_set("GLIBC_TUNABLES", tunables);
    free(tunables);
    return !unfilled;
}

static void *numpy_allocate_filled(void *context, size_t size)
{
    void *block = numpy_allocate(context, size);
    return block ? memset(block, (int)pinned()->byte, size) : NULL;
}

/* NumPy keeps small blocks for itself. */
void pin_memory_numpy(void *const *api)
{
    if (numpy_allocate || ((unsigned (*)(void))api[NUMPY_FEATURE_VERSION])() < NUMPY_WITH_HANDLERS)
        return;
    struct numpy_handler *handler =
        py.PyCapsule_GetPointer(*(PyObject **)api[NUMPY_DEFAULT_HANDLER], "mem_handler");
    if (handler && handler->version == 1) {
        numpy_allocate = handler->allocate;
        handler->allocate = numpy_allocate_filled;
    }
}

static void load(void)
{
    if (unfilled)
        probe_note("pin.memory", "without effect: the allocator is not glibc's");
}

const struct probe pins_probe = {.name = "pins", .load = load, .pin = pins_apply};
