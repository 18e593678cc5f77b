#include "probes/pytorch/written.h"

#include "runtime/crew.h"
#include "util/hash.h"

#include <stdatomic.h>

enum {
    ENTRIES = 1 << 14,
    /* Below this, hashing costs no more than looking up. */
    LEAST_BYTES = 1024,
    SAMPLE_BYTES = 16
};

/* Threads share entries without a lock: one that is torn, or another storage's, fails its seal. */
static struct entry {
    _Atomic uint64_t seal, order, low, high;
} entries[ENTRIES];

static _Atomic uint32_t suspensions, epoch;

/* A tensor that fills a stretch of memory. */
struct block {
    uint64_t bytes;
    uint64_t order; /* of its elements there; 0 if row-major */
};

static bool find_block(const struct tensor_view *tensor, struct block *block)
{
    int64_t count = 1, filled = 1;
    bool row_major = true;
    block->order = 0;
    for (int i = tensor->ndim; i-- > 0; count *= tensor->shape[i]) {
        if (tensor->shape[i] == 1)
            continue;
        row_major &= tensor->strides[i] == count;
        block->order = hash_mix(hash_mix(block->order, tensor->shape[i]), tensor->strides[i]);
    }
    for (int round = 0; !row_major && round < tensor->ndim; round++)
        for (int i = 0; i < tensor->ndim; i++)
            filled *= tensor->strides[i] == filled ? tensor->shape[i] : 1;
    block->order = row_major ? 0 : block->order | 1;
    block->bytes = count * dtype_size(tensor->dtype);
    return block->bytes >= LEAST_BYTES && (row_major || filled == count);
}

/* The samples tell most storages that took a freed one's place, and were filled unseen. */
static uint64_t seal_of(const struct tensor_view *tensor, struct place place, struct block block,
                        struct digest digest)
{
    const uint64_t facts[] = {place.storage, place.offset, block.bytes, block.order, tensor->dtype,
                              digest.low,    digest.high,  epoch,       probe_era()};
    const char *data = tensor->data;
    uint64_t seal = hash_bytes(hash_bytes(0, facts, sizeof facts), data, SAMPLE_BYTES);
    seal = hash_bytes(seal, data + block.bytes / 2, SAMPLE_BYTES);
    return hash_bytes(seal, data + block.bytes - SAMPLE_BYTES, SAMPLE_BYTES) | 1;
}

static struct entry *entry_of(uint64_t storage)
{
    return &entries[hash_mix(0, storage) % ENTRIES];
}

static void add_hashed(struct op *op, const char *name, const struct tensor_view *tensor, struct place place,
                       unsigned flags, struct digest digest)
{
    op_add_hashed_tensor(op, name, tensor, place, flags, digest);
    op_add_rows(op, tensor, flags);
}

void written_add(struct op *op, const char *name, const struct tensor_view *tensor, struct place place,
                 unsigned flags, bool exposed)
{
    struct block block;
    struct entry *entry = entry_of(place.storage);
    if (flags & OPERAND_WRITTEN)
        written_forget(place.storage);
    if (!op || !tensor->data || exposed || suspensions > 0 || !find_block(tensor, &block)) {
        op_add_tensor(op, name, tensor, place, flags);
    } else if (flags & OPERAND_WRITTEN) {
        struct digest digest = crew_digest(tensor);
        atomic_store_explicit(&entry->order, block.order, memory_order_relaxed);
        atomic_store_explicit(&entry->low, digest.low, memory_order_relaxed);
        atomic_store_explicit(&entry->high, digest.high, memory_order_relaxed);
        atomic_store_explicit(&entry->seal, seal_of(tensor, place, block, digest), memory_order_relaxed);
        add_hashed(op, name, tensor, place, flags, digest);
    } else {
        const struct digest digest = {entry->low, entry->high};
        const struct block last = {block.bytes, entry->order};
        if (op_needs_values(op) || entry->seal != seal_of(tensor, place, last, digest))
            op_add_tensor(op, name, tensor, place, flags);
        else if (last.order == block.order)
            add_hashed(op, name, tensor, place, flags, digest);
        else
            op_add_tensor(op, name, tensor, place, flags | OPERAND_UNHASHED);
    }
}

void written_forget(uint64_t storage)
{
    atomic_store_explicit(&entry_of(storage)->seal, 0, memory_order_relaxed);
}

void written_suspend(void)
{
    suspensions++;
}

void written_resume(void)
{
    epoch++;
    suspensions--;
}
