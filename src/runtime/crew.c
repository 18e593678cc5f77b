#include "runtime/crew.h"

#include "runtime/helpers.h"

#include <errno.h>

enum {
    /* Below these, waking the others takes longer than their share. A team spins, and helpers sleep. */
    LEAST_BYTES = 1 << 17,
    LEAST_BYTES_A_MEMBER = 1 << 15,
    LEAST_BYTES_A_HELPER = 1 << 19
};

static _Thread_local struct team {
    const struct team_runtime *runtime;
    int size;
} led;
static _Thread_local int pool_size;

struct shared_work {
    const struct tensor_view *tensor;
    const struct team_runtime *runtime;
    struct digest terms[MOST_HASHING_THREADS];
};

void crew_note_team(const struct team_runtime *runtime, int size)
{
    if (size > 1 && runtime->parallel && runtime->level && runtime->most && runtime->level() == 1)
        led = (struct team){runtime, size};
}

void crew_note_pool(int size)
{
    pool_size = size < 1 ? 1 : size < MOST_HASHING_THREADS ? size : MOST_HASHING_THREADS;
}

void crew_forked(void)
{
    led.runtime = NULL;
    pool_size = 0;
    helpers_forked();
}

/* Each thread takes the part that a static schedule gives it, which its cache is likeliest to hold. */
static void hash_share(void *data)
{
    struct shared_work *work = data;
    int part = work->runtime->number(), parts = work->runtime->size();
    if (part < MOST_HASHING_THREADS)
        work->terms[part] =
            digest_part(work->tensor, part, parts < MOST_HASHING_THREADS ? parts : MOST_HASHING_THREADS);
}

static struct digest hash_in_team(const struct tensor_view *tensor, struct team team)
{
    struct shared_work work = {tensor, team.runtime};
    int saved_errno = errno;
    team.runtime->parallel(hash_share, &work, team.size, 0);
    errno = saved_errno;
    for (int i = 1; i < team.size && i < MOST_HASHING_THREADS; i++)
        work.terms[0] = digest_add(work.terms[0], work.terms[i]);
    return work.terms[0];
}

static uint64_t stored_bytes(const struct tensor_view *tensor)
{
    uint64_t bytes = dtype_size(tensor->dtype);
    for (int i = 0; i < tensor->ndim; i++)
        bytes *= !tensor->strides || tensor->strides[i] ? tensor->shape[i] : 1;
    return bytes;
}

struct digest crew_digest(const struct tensor_view *tensor)
{
    const struct team team = led;
    uint64_t bytes = team.runtime || pool_size > 1 ? stored_bytes(tensor) : 0;
    if (team.runtime && bytes >= LEAST_BYTES && bytes / team.size >= LEAST_BYTES_A_MEMBER &&
        team.runtime->level() == 0 && team.runtime->most() >= team.size)
        return hash_in_team(tensor, team);
    uint64_t shares = bytes / LEAST_BYTES_A_HELPER;
    int threads = shares < (uint64_t)pool_size ? (int)shares : pool_size;
    return threads > 1 ? helpers_digest(tensor, threads) : digest_tensor(tensor);
}

struct digest crew_digest_bytes(const void *data, size_t size)
{
    const int64_t count = (int64_t)size;
    return size < LEAST_BYTES ? digest_bytes(data, size)
                              : crew_digest(&(struct tensor_view){data, DTYPE_UINT8, 1, &count});
}
