#include "intern.h"

#include "cache.h"

#include <stdatomic.h>
#include <string.h>

enum {
    ARENA_WORDS = 2 << 20,
    SLOTS = 1 << 18,
    /* No entry is smaller, so that the arena runs out while half the slots are free. */
    MIN_ENTRY_WORDS = 2 * ARENA_WORDS / SLOTS
};

/* An entry is its size, then its bytes. Pages that are never touched cost nothing. */
static uint64_t arena[ARENA_WORDS];
static atomic_size_t words_used = 1;
static _Atomic uint32_t slots[SLOTS]; /* indices into the arena; 0 is free */

static uint32_t store(const void *bytes, size_t size)
{
    size_t words = 1 + (size + sizeof *arena - 1) / sizeof *arena;
    if (words < MIN_ENTRY_WORDS)
        words = MIN_ENTRY_WORDS;
    size_t entry = atomic_fetch_add(&words_used, words);
    if (entry + words > ARENA_WORDS)
        return 0;
    arena[entry] = size;
    memcpy(&arena[entry + 1], bytes, size);
    return (uint32_t)entry;
}

const void *intern_bytes(const void *bytes, size_t size, bool *fresh)
{
    uint64_t hash = size;
    for (size_t i = 0; i < size; i++)
        hash = cache_mix(hash, ((const unsigned char *)bytes)[i]);

    if (fresh)
        *fresh = false;
    uint32_t stored = 0;
    for (size_t slot = hash % SLOTS;; slot = (slot + 1) % SLOTS) {
        uint32_t entry = atomic_load(&slots[slot]);
        if (!entry) {
            stored = stored ? stored : store(bytes, size);
            if (!stored)
                return NULL;
            if (atomic_compare_exchange_strong(&slots[slot], &entry, stored)) {
                if (fresh)
                    *fresh = true;
                return &arena[stored + 1];
            }
        }
        if (arena[entry] == size && memcmp(&arena[entry + 1], bytes, size) == 0)
            return &arena[entry + 1];
    }
}

const char *intern_text(const char *text)
{
    return intern_bytes(text, strlen(text) + 1, NULL);
}

bool intern_scarce(void)
{
    return atomic_load_explicit(&words_used, memory_order_relaxed) > ARENA_WORDS / 4 * 3;
}

const struct call_site *site_in_layer(const struct call_site *site, const char *layer)
{
    if (layer == (site ? site->layer : NULL))
        return site;
    struct call_site moved;
    memset(&moved, 0, sizeof moved);
    if (site)
        memcpy(&moved, site, sizeof moved);
    moved.layer = layer;
    return intern_bytes(&moved, sizeof moved, NULL);
}
