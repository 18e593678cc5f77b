#include "runtime/pinned.h"

#include "job/identity.h"
#include "job/variables.h"
#include "runtime/runtime.h"
#include "util/hash.h"

#include <errno.h>
#include <inttypes.h>
#include <pthread.h>
#include <stdlib.h>
#include <unistd.h>

enum {
    PURPOSES = 64
};

static struct pins pins;
static atomic_bool known;
static uint64_t process_role;
static uint64_t given_role; /* the hash of the variable that this program started with */
static int rank = -1;
static pid_t process;
static bool forked;

static _Thread_local struct {
    uint64_t role; /* 0 for that of the process */
    uint64_t next_child;
    struct tally {
        uint32_t purpose, draws;
    } tallies[PURPOSES];
} thread;

/* Launchers start their ranks in any order, and on any host. */
static void find_role(void)
{
    char *rest = getenv(VARIABLE_ROLE);
    int world_size;
    given_role = rest ? hash_text(0, rest) : 0;
    process_role = rest ? strtoull(rest, &rest, 16) : 0;
    long parent_rank = rest ? strtol(rest, NULL, 10) : -1;
    if (!identity_rank(&rank, &world_size))
        rank = -1;
    else if (rank != parent_rank)
        process_role = hash_mix(1, (uint64_t)rank);
}

static __attribute__((noinline)) void read_pins(void)
{
    int saved_errno = errno;
    struct error error;
    pins_parse(getenv(VARIABLE_PIN), &pins, &error);
    if (pins.entropy || pins.clock)
        find_role();
    known = true;
    errno = saved_errno;
}

const struct pins *pinned(void)
{
    /* A sanitizer starts before libc has its environment. */
    if (!atomic_load_explicit(&known, memory_order_acquire) && environ)
        read_pins();
    return &pins;
}

bool pinned_at_all(void)
{
    return pinned()->entropy || pins.listings || pins.memory || pins.deterministic || pins.threads ||
           pins.clock;
}

uint64_t pinned_role(void)
{
    return thread.role ? thread.role : process_role;
}

uint64_t pinned_draw(const char *purpose)
{
    uint64_t hash = hash_text((uint64_t)pinned()->seed, purpose);
    uint32_t key = (uint32_t)hash;
    struct tally *tally = thread.tallies;
    while (tally < thread.tallies + PURPOSES - 1 && tally->draws > 0 && tally->purpose != key)
        tally++;
    tally->purpose = key;
    return hash_mix(hash_mix(hash, pinned_role()), tally->draws++);
}

void pinned_take_role(uint64_t role)
{
    memset(&thread, 0, sizeof thread);
    thread.role = role;
}

bool pinned_forked(void)
{
    return forked;
}

static void before_fork(void)
{
    thread.next_child = pinned_draw("fork");
}

static void in_child(void)
{
    process_role = thread.next_child;
    pinned_take_role(process_role);
    process = getpid();
    forked = true;
}

bool pinned_role_entry(char entry[ROLE_ENTRY_BYTES], const char *program, bool spawning, const char *present)
{
    if (!pinned()->entropy && !pins.clock)
        return false;
    /* A wrapper that becomes the program, as env does, hands on its own role. */
    bool child = spawning || getpid() != process;
    uint64_t role = child ? pinned_draw(program ? basename(program) : "") : pinned_role();
    /* The shell of system() learns its role only from its command. */
    if (present && hash_text(0, present) != given_role)
        role = hash_text(role, present);
    snprintf(entry, ROLE_ENTRY_BYTES, VARIABLE_ROLE "=%" PRIx64 " %d", role, rank);
    return true;
}

void pinned_start(char **command)
{
    struct pins unused;
    struct error error;
    if (!pinned_at_all()) {
        if (pins_parse(getenv(VARIABLE_PIN), &unused, &error))
            return;
        runtime_warn("pinning nothing: in " VARIABLE_PIN ", %s", error.message);
        environment_set(VARIABLE_PIN, "");
        return;
    }
    process = getpid();
    pthread_atfork(before_fork, NULL, in_child);
    for (const struct probe *const *probe = probes; *probe; probe++)
        if ((*probe)->pin)
            (*probe)->pin(command);
}
