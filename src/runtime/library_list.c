/* Stands between the dynamic linker's list of libraries and those who walk it. */
#include "runtime/runtime.h"
#include "runtime/symbols.h"

#include <dlfcn.h>
#include <errno.h>
#include <link.h>
#include <pthread.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

enum {
    NAP_NANOSECONDS = 50000,
    MOST_NAPS = 2000,
    MOST_TRIES = 8
};

typedef int visitor(struct dl_phdr_info *library, size_t size, void *data);

struct walk {
    visitor *visit;
    void *data;
    bool ours; /* which of the two parts of the list to pass on */
};

static int (*_Atomic real_walk)(visitor *, void *);
static atomic_bool started;
static atomic_int walkers, forkers;

static int visit_part(struct dl_phdr_info *library, size_t size, void *data)
{
    const struct walk *walk = data;
    return symbol_is_ours(library->dlpi_phdr) == walk->ours ? walk->visit(library, size, walk->data) : 0;
}

/* Not for ever: the other side may be waiting for us. */
static void wait_for_none(const atomic_int *count)
{
    for (int naps = 0; *count > 0 && naps < MOST_NAPS; naps++)
        syscall(SYS_nanosleep, &(struct timespec){.tv_nsec = NAP_NANOSECONDS}, NULL);
}

/* glibc leaves the list locked in a child that was forked during a walk. Before 2.35, each call site takes
 * one. */
static int walk_between_forks(visitor *visit, void *data)
{
    walkers++;
    for (int tries = 0; forkers > 0 && tries < MOST_TRIES; tries++) {
        walkers--;
        wait_for_none(&forkers);
        walkers++;
    }
    int result = real_walk(visit, data);
    walkers--;
    return result;
}

/* AddressSanitizer refuses to start unless it is first on the list, which it checks before any constructor
 * has run. Our wrappers hide nothing from it, since they call on to its own. Nothing here calls libc until
 * then. */
PROBE_EXPORT int dl_iterate_phdr(visitor *visit, void *data)
{
    if (!real_walk)
        real_walk = symbol_in(RTLD_NEXT, "dl_iterate_phdr");
    if (symbol_is_ours((const void *)visit))
        return walk_between_forks(visit, data);
    if (started)
        return real_walk(visit, data);
    int result = real_walk(visit_part, &(struct walk){visit, data, false});
    return result ? result : real_walk(visit_part, &(struct walk){visit, data, true});
}

static void before_fork(void)
{
    int saved_errno = errno;
    forkers++;
    wait_for_none(&walkers);
    errno = saved_errno;
}

static void in_parent(void)
{
    forkers--;
}

static void in_child(void)
{
    forkers = walkers = 0;
}

void library_list_start(void)
{
    /* A later look-up would clear the program's dlerror. */
    real_walk = symbol_in(RTLD_NEXT, "dl_iterate_phdr");
    started = true;
    pthread_atfork(before_fork, in_parent, in_child);
}
