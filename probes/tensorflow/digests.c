#include "probes/tensorflow/digests.h"

#include "runtime/crew.h"
#include "runtime/probe.h"
#include "util/hash.h"

#include <pthread.h>
#include <stdatomic.h>

enum {
    LARGE_BYTES = 1 << 17,
    SLOTS = 4096
};

struct known {
    const void *data;
    size_t size;
    struct digest digest;
    uint64_t call;
    uint32_t era;
    bool read;
};

/* Never held while hashing. */
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;

/* A buffer may lose its slot to another, and is then hashed at every read. */
static struct slot {
    const void *_Atomic buffer;
    struct known known;
} slots[SLOTS];

/* Names the call under way; 0 between calls. */
static _Atomic uint64_t current_call, calls;

void digests_call_begins(void)
{
    current_call = ++calls;
}

void digests_call_ends(void)
{
    current_call = 0;
}

static struct slot *slot_of(const void *buffer)
{
    return &slots[hash_pointer(0, buffer) % SLOTS];
}

void digests_forget(const void *buffer)
{
    struct slot *slot = slot_of(buffer);
    if (slot->buffer == buffer)
        slot->buffer = NULL;
}

struct digest digest_of_write(const void *buffer, const void *data, size_t size)
{
    struct digest digest = crew_digest_bytes(data, size);
    if (size < LARGE_BYTES)
        return digest;
    struct slot *slot = slot_of(buffer);
    pthread_mutex_lock(&lock);
    slot->buffer = buffer;
    slot->known = (struct known){data, size, digest, current_call, probe_era()};
    pthread_mutex_unlock(&lock);
    return digest;
}

static bool holds(const struct slot *slot, const void *buffer, const void *data, size_t size)
{
    return slot->buffer == buffer && slot->known.data == data && slot->known.size == size;
}

struct digest digest_of_read(const void *buffer, const void *data, size_t size)
{
    if (size < LARGE_BYTES)
        return digest_bytes(data, size);
    struct slot *slot = slot_of(buffer);
    pthread_mutex_lock(&lock);
    bool same_call = slot->known.call && slot->known.call == current_call;
    bool known =
        holds(slot, buffer, data, size) && (slot->known.read || same_call) && slot->known.era == probe_era();
    struct digest digest = slot->known.digest;
    pthread_mutex_unlock(&lock);
    if (known)
        return digest;

    digest = crew_digest_bytes(data, size);
    pthread_mutex_lock(&lock);
    if (holds(slot, buffer, data, size) && digest_equal(digest, slot->known.digest)) {
        slot->known.read = true;
        slot->known.era = probe_era();
    }
    pthread_mutex_unlock(&lock);
    return digest;
}

void digests_forked(void)
{
    pthread_mutex_init(&lock, NULL);
    for (size_t i = 0; i < SLOTS; i++)
        if (slots[i].buffer)
            slots[i].buffer = NULL;
}
