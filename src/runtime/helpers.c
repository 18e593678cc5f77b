#include "runtime/helpers.h"

#include "runtime/symbols.h"
#include "util/shield.h"

#include <dlfcn.h>
#include <errno.h>
#include <linux/futex.h>
#include <stdatomic.h>

enum {
    /* So that a helper which wakes late still finds a share. */
    PARTS_EACH = 4,
    STACK_BYTES = 1 << 20,
    /* A helper that stayed would keep alive a process whose own threads have all ended. */
    IDLE_SECONDS = 1,
    PAUSE_MICROSECONDS = 100,
    MOST_PAUSES = 500
};

static struct {
    atomic_bool taken;
    atomic_int helpers, forks;
    _Atomic uint32_t round, unclaimed, unfinished;
    /* Valid for a thread that holds an unfinished part. */
    const struct tensor_view *tensor;
    uint32_t parts;
    struct digest terms[MOST_HASHING_THREADS * PARTS_EACH];
} job;

/* False if it timed out. */
static bool wait_while(_Atomic uint32_t *word, uint32_t value)
{
    const struct timespec limit = {IDLE_SECONDS};
    return syscall(SYS_futex, word, FUTEX_WAIT_PRIVATE, value, &limit) == 0 || errno != ETIMEDOUT;
}

static void wake(_Atomic uint32_t *word, int count)
{
    syscall(SYS_futex, word, FUTEX_WAKE_PRIVATE, count);
}

static void hash_parts(void)
{
    for (uint32_t left = job.unclaimed; left > 0; left = job.unclaimed) {
        if (!atomic_compare_exchange_weak(&job.unclaimed, &left, left - 1))
            continue;
        job.terms[left - 1] = digest_part(job.tensor, left - 1, job.parts);
        if (--job.unfinished == 0)
            wake(&job.unfinished, 1);
    }
}

static void *help(void *unused)
{
    pthread_setname_np(pthread_self(), "ndbisect-hash");
    for (bool needed = true; needed;) {
        uint32_t round = job.round;
        hash_parts();
        needed = !job.forks && wait_while(&job.round, round);
    }
    job.helpers--;
    return unused;
}

/* OpenBLAS ends its own threads before a fork, and Python warns if any are left. */
static void dismiss_helpers(void)
{
    int saved_errno = errno;
    job.forks++;
    job.round++;
    wake(&job.round, MOST_HASHING_THREADS);
    for (int i = 0; i < MOST_PAUSES && job.helpers > 0; i++)
        usleep(PAUSE_MICROSECONDS);
    job.forks--;
    errno = saved_errno;
}

static void start_helpers(int count)
{
    static bool dismissed_at_forks;
    if (job.helpers >= count)
        return;
    if (!dismissed_at_forks)
        dismissed_at_forks = pthread_atfork(dismiss_helpers, NULL, NULL) == 0;
    /* Past this library's own, which counts the program's threads. */
    __typeof__(&pthread_create) create_thread = symbol_in(RTLD_NEXT, "pthread_create");
    pthread_attr_t attributes;
    if (!create_thread || pthread_attr_init(&attributes) != 0)
        return;
    pthread_attr_setdetachstate(&attributes, PTHREAD_CREATE_DETACHED);
    pthread_attr_setstacksize(&attributes, STACK_BYTES);
    for (pthread_t thread; job.helpers < count && create_thread(&thread, &attributes, help, NULL) == 0;)
        job.helpers++;
    pthread_attr_destroy(&attributes);
}

struct digest helpers_digest(const struct tensor_view *tensor, int threads)
{
    if (atomic_exchange(&job.taken, true))
        return digest_tensor(tensor);
    int saved_errno = errno;
    /* New helpers inherit the blocked signals, and no handler can jump away while they read. */
    struct shield shield = shield_raise();
    job.tensor = tensor;
    job.parts = PARTS_EACH * (uint32_t)threads;
    job.unfinished = job.parts;
    job.unclaimed = job.parts;
    job.round++;
    wake(&job.round, threads - 1);
    start_helpers(threads - 1);
    hash_parts();
    for (uint32_t left; (left = job.unfinished) > 0;)
        wait_while(&job.unfinished, left);

    struct digest sum = {0};
    for (uint32_t i = 0; i < job.parts; i++)
        sum = digest_add(sum, job.terms[i]);
    job.taken = false;
    shield_lower(shield);
    errno = saved_errno;
    return sum;
}

void helpers_forked(void)
{
    job.unclaimed = 0;
    job.helpers = job.forks = 0;
    job.taken = false;
}
