#include "probes/ggml/sharing.h"

#include <sched.h>
#include <stdatomic.h>

enum {
    LEAST_BYTES_A_PART = 1 << 15,
    /* So that a thread which comes late still finds one. */
    PARTS_EACH = 2,
    MOST_PARTS = 128,
    SPINS = 2000
};

typedef void part_function(void *context, unsigned part, unsigned parts);

static struct {
    atomic_bool taken;
    atomic_uint unclaimed, unfinished;
    /* Valid for a thread that holds an unfinished part. */
    part_function *work;
    void *context;
    unsigned parts;
} job;

static unsigned count_parts(uint64_t bytes, int threads)
{
    uint64_t parts = bytes / LEAST_BYTES_A_PART;
    unsigned most = threads < MOST_PARTS / PARTS_EACH ? PARTS_EACH * (unsigned)threads : MOST_PARTS;
    return threads < 2 || parts < 2 ? 1 : parts < most ? (unsigned)parts : most;
}

void sharing_help(void)
{
    for (unsigned left = job.unclaimed; left > 0; left = job.unclaimed) {
        if (!atomic_compare_exchange_weak(&job.unclaimed, &left, left - 1))
            continue;
        job.work(job.context, left - 1, job.parts);
        job.unfinished--;
    }
}

static void share(part_function *work, void *context, unsigned parts)
{
    if (atomic_exchange(&job.taken, true)) {
        for (unsigned part = 0; part < parts; part++)
            work(context, part, parts);
        return;
    }
    job.work = work;
    job.context = context;
    job.parts = parts;
    job.unfinished = parts;
    job.unclaimed = parts;
    sharing_help();
    for (int spins = 0; spins < SPINS && job.unfinished > 0; spins++)
        __builtin_ia32_pause();
    while (job.unfinished > 0)
        sched_yield();
    job.context = NULL;
    job.taken = false;
}

struct sum {
    const struct tensor_view *tensor;
    struct digest terms[MOST_PARTS];
};

static void hash_part(void *context, unsigned part, unsigned parts)
{
    struct sum *sum = context;
    sum->terms[part] = digest_part(sum->tensor, part, parts);
}

struct digest sharing_digest(const struct tensor_view *tensor, int threads)
{
    uint64_t bytes = dtype_size(tensor->dtype);
    for (int i = 0; i < tensor->ndim; i++)
        bytes *= (uint64_t)tensor->shape[i];
    unsigned parts = count_parts(bytes, threads);
    if (parts == 1)
        return digest_tensor(tensor);
    struct sum sum = {tensor};
    share(hash_part, &sum, parts);
    for (unsigned i = 1; i < parts; i++)
        sum.terms[0] = digest_add(sum.terms[0], sum.terms[i]);
    return sum.terms[0];
}

struct batch {
    struct region whole;
    struct rows rows;
    struct digest *digests;
};

static void hash_rows(void *context, unsigned part, unsigned parts)
{
    const struct batch *batch = context;
    for (int64_t i = batch->rows.count * part / parts; i < batch->rows.count * (part + 1) / parts; i++) {
        const struct region row = region_row(batch->whole, batch->rows, i);
        batch->digests[i] = digest_bytes(row.data, region_bytes(&row));
    }
}

const struct digest *sharing_rows(struct scratch *room, struct region whole, struct rows rows, int threads)
{
    unsigned parts = rows.count > 1 ? count_parts(region_bytes(&whole), threads) : 1;
    const struct region first = region_row(whole, rows, 0);
    if (parts == 1 || !region_is_dense(&first))
        return NULL;
    struct batch batch = {whole, rows, scratch_reserve(room, (size_t)rows.count * sizeof *batch.digests)};
    if (batch.digests)
        share(hash_rows, &batch, parts);
    return batch.digests;
}

void sharing_forked(void)
{
    job.unclaimed = 0;
    job.taken = false;
}
