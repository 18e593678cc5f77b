/* Tells an object from a dead one that had its address, without the interpreter's lock and without keeping it
 * alive. */
#pragma once

#include "api.h"
#include "cache.h"

#include <stdatomic.h>

enum {
    LIFETIME_BUCKETS = 4093
};

/* How many watched objects have died, by address. A neighbour's death costs an object one cache miss. */
extern _Atomic uint32_t lifetime_deaths[LIFETIME_BUCKETS];

static inline _Atomic uint32_t *lifetime_bucket(const void *address)
{
    return &lifetime_deaths[(uintptr_t)address % LIFETIME_BUCKETS];
}

/* Adds a watched object to a cache key. */
static inline uint64_t lifetime_mix(uint64_t key, const PyObject *object)
{
    uint32_t deaths = atomic_load_explicit(lifetime_bucket(object), memory_order_relaxed);
    return cache_mix(cache_mix(key, (uintptr_t)object), deaths);
}

/* The rest need the lock. */

/* Watches every code object. Call it once, after frames_calibrate has succeeded. */
void lifetimes_watch_code(void);

/* Watches an object and gives it an interned name, unless it has one. False if that failed. */
bool lifetime_watch(PyObject *object, const char *name);

/* The name that the object was first given; NULL if it is not watched. */
const char *lifetime_name(PyObject *object);

/* A new weak reference, or NULL. At the object's death, `on_death` gets its address and that reference. */
PyObject *lifetime_reference(PyObject *object, PyMethodDef *on_death);
