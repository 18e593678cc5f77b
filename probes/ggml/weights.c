#include "probes/ggml/weights.h"

#include "probes/ggml/sharing.h"
#include "runtime/probe.h"
#include "util/hash.h"

#include <errno.h>
#include <pthread.h>
#include <stdlib.h>

enum {
    BUCKETS = 1 << 12,
    USAGE_WEIGHTS = 1
};

/* Listed under the tensor that owns the memory, for all views of it. */
struct weight {
    struct weight *next;
    const void *buffer, *owner;
    uint64_t view;
    struct digest digest;
};

static struct weight *buckets[BUCKETS];
/* Held only to look up or change a list, never while hashing or computing. */
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;

void weights_forked(void)
{
    if (pthread_mutex_trylock(&lock) != 0)
        memset(buckets, 0, sizeof buckets);
    pthread_mutex_init(&lock, NULL);
}

static const struct tensor *owner_of(const struct tensor *tensor)
{
    return tensor->viewed ? tensor->viewed : tensor;
}

static bool holds_weights(const struct ggml *ggml, void *buffer)
{
    return buffer && ggml->buffer_usage(buffer) == USAGE_WEIGHTS;
}

bool is_weight(struct ggml *ggml, const struct tensor *tensor)
{
    const struct tensor *leaf = behind_views(ggml, tensor);
    return class_of(ggml, leaf) == CLASS_LEAF && !(leaf->flags & (TENSOR_TRAINED | TENSOR_INPUT)) &&
           holds_weights(ggml, leaf->buffer);
}

bool is_repacked(const struct ggml *ggml, const struct tensor *tensor)
{
    void *buffer = owner_of(tensor)->buffer;
    return buffer && !ggml->buffer_is_host(buffer);
}

static struct weight entry_for(const struct tensor *tensor)
{
    uint64_t view =
        hash_bytes(hash_pointer((uint64_t)tensor->type, tensor->data), tensor->sizes, sizeof tensor->sizes);
    return (struct weight){NULL, owner_of(tensor)->buffer, owner_of(tensor)->data,
                           hash_bytes(view, tensor->strides, sizeof tensor->strides)};
}

static struct weight **bucket_of(const void *owner)
{
    return &buckets[hash_pointer(0, owner) % BUCKETS];
}

static void remember(struct weight entry)
{
    struct weight *added = malloc(sizeof *added);
    if (!added)
        return;
    pthread_mutex_lock(&lock);
    entry.next = *bucket_of(entry.owner);
    *added = entry;
    *bucket_of(entry.owner) = added;
    pthread_mutex_unlock(&lock);
}

/* With `owner` NULL, all of the buffer's. */
static void forget(struct weight **link, const void *buffer, const void *owner)
{
    pthread_mutex_lock(&lock);
    while (*link) {
        struct weight *weight = *link;
        if (weight->buffer == buffer && (!owner || weight->owner == owner)) {
            *link = weight->next;
            free(weight);
        } else {
            link = &weight->next;
        }
    }
    pthread_mutex_unlock(&lock);
}

bool weight_digest(const struct ggml *ggml, const struct tensor *tensor, const struct region *region,
                   int threads, struct digest *digest)
{
    struct weight entry = entry_for(tensor);
    pthread_mutex_lock(&lock);
    const struct weight *known = *bucket_of(entry.owner);
    while (known && known->view != entry.view)
        known = known->next;
    if (known)
        *digest = known->digest;
    pthread_mutex_unlock(&lock);
    if (known)
        return true;
    if (is_repacked(ggml, tensor) &&
        ggml->allocated_size(owner_of(tensor)->buffer, tensor) < region_bytes(region))
        return false;
    const struct tensor_view view = region_view(region);
    *digest = entry.digest = sharing_digest(&view, threads);
    remember(entry);
    return true;
}

void weights_written(const struct ggml *ggml, const struct tensor *tensor)
{
    const struct tensor *owner = owner_of(tensor);
    if (holds_weights(ggml, owner->buffer))
        forget(bucket_of(owner->data), owner->buffer, owner->data);
}

/* A buffer of the CPU that repacks a weight cannot give it back, so it is hashed on its way in. */
static void hash_arrival(const struct ggml *ggml, const struct tensor *tensor, const void *data, size_t size)
{
    void *buffer = owner_of(tensor)->buffer;
    if (!holds_weights(ggml, buffer) || !is_repacked(ggml, tensor))
        return;
    const char *name = ggml->buffer_name(buffer);
    const struct region region = region_of(ggml, tensor);
    if ((strstr(name, "CPU") || strstr(name, "AMX")) && size == region_bytes(&region)) {
        struct weight entry = entry_for(tensor);
        entry.digest = digest_bytes(data, size);
        remember(entry);
    }
}

static void set_tensor(const struct tensor *tensor, const void *data, size_t offset, size_t size)
{
    const struct binding *binding = hook_binding();
    HOOK_REAL(binding, set_tensor)(tensor, data, offset, size);
    int saved_errno = errno;
    const struct ggml *ggml = size > 0 ? ggml_of(binding->library) : NULL;
    if (ggml) {
        weights_written(ggml, tensor);
        hash_arrival(ggml, tensor, data, size);
    }
    errno = saved_errno;
}

static void free_buffer(void *buffer)
{
    const struct binding *binding = hook_binding();
    for (size_t i = 0; i < BUCKETS && buffer; i++)
        forget(&buckets[i], buffer, NULL);
    HOOK_REAL(binding, free_buffer)(buffer);
}

HOOK_AS(ggml_backend_tensor_set, void (*)(const struct tensor *, const void *, size_t, size_t), set_tensor,
        0);
HOOK_AS(ggml_backend_buffer_free, void (*)(void *), free_buffer, 0);
