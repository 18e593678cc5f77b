/* The probe for what comes in from the system: when it is safe to look, and how much is kept. */
#include "system.h"

#include "probes/python/intern.h"
#include "runtime/symbols.h"
#include "util/hash.h"

#include <dlfcn.h>
#include <errno.h>
#include <link.h>
#include <pthread.h>
#include <signal.h>
#include <stdatomic.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

enum {
    SITE_COUNTERS = 1 << 14,
    REGIONS_FACTOR = 8,
    FREE_LOOKS = 4096,
    LOOKS_PER_TICK = 16,
    TICK_NANOSECONDS = 4000000
};

static const struct {
    unsigned per_site, per_process;
} limits[INFLOW_KIND_COUNT] = {
    [INFLOW_ENTROPY] = {4, 256},    [INFLOW_DRAW] = {8, 256},    [INFLOW_SEED] = {16, 256},
    [INFLOW_LISTING] = {256, 1024}, [INFLOW_FILE] = {512, 2048}, [INFLOW_SET] = {4, 256},
};

static struct code_span {
    uintptr_t known; /* an address in it */
    uintptr_t start, end;
} extents[CALLER_INTERPRETER + 1];

static pid_t process;
static uint64_t blocked_at_start;
static _Thread_local bool busy;
static atomic_uint site_counts[SITE_COUNTERS], kind_counts[INFLOW_KIND_COUNT];

static int measure(struct dl_phdr_info *info, size_t size, void *unused)
{
    (void)size, (void)unused;
    uintptr_t start = UINTPTR_MAX, end = 0;
    for (const Elf64_Phdr *at = info->dlpi_phdr; at < info->dlpi_phdr + info->dlpi_phnum; at++) {
        uintptr_t address = info->dlpi_addr + at->p_vaddr;
        if (at->p_type == PT_LOAD) {
            start = address < start ? address : start;
            end = address + at->p_memsz;
        }
    }
    for (struct code_span *extent = extents; extent < extents + COUNT_OF(extents); extent++)
        if (start <= extent->known && extent->known < end)
            *extent = (struct code_span){extent->known, start, end};
    return 0;
}

enum caller_kind system_caller(const void *caller)
{
    for (enum caller_kind kind = CALLER_INTERPRETER; kind > CALLER_OTHER; kind--)
        if (extents[kind].start <= (uintptr_t)caller && (uintptr_t)caller < extents[kind].end)
            return kind;
    return CALLER_OTHER;
}

static uint64_t blocked_signals(void)
{
    uint64_t mask = 0;
    syscall(SYS_rt_sigprocmask, SIG_BLOCK, NULL, &mask, sizeof mask);
    return mask;
}

bool system_enter(struct visit *visit, const void *caller)
{
    if (!probe_recording() || busy)
        return false;
    /* A handler runs with its signal blocked. */
    if (caller && (system_caller(caller) == CALLER_SELF || getpid() != process ||
                   blocked_signals() & ~blocked_at_start))
        return false;
    busy = true;
    visit->saved_errno = errno;
    pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &visit->cancel_state);
    return true;
}

void system_leave(const struct visit *visit)
{
    pthread_setcancelstate(visit->cancel_state, NULL);
    errno = visit->saved_errno;
    busy = false;
}

bool system_affords(enum inflow_kind kind)
{
    static _Thread_local struct allowance {
        unsigned looks;
        long tick;
    } allowances[INFLOW_KIND_COUNT];
    struct allowance *allowance = &allowances[kind];
    if (allowance->looks >= FREE_LOOKS + LOOKS_PER_TICK) {
        struct timespec now;
        if (clock_gettime(CLOCK_MONOTONIC_COARSE, &now) != 0 ||
            now.tv_nsec / TICK_NANOSECONDS == allowance->tick)
            return false;
        *allowance = (struct allowance){FREE_LOOKS, now.tv_nsec / TICK_NANOSECONDS};
    }
    allowance->looks++;
    return true;
}

bool system_locate(struct inflow *inflow, const void *caller)
{
    enum python_place place = interpreter_place();
    bool reads = inflow->kind == INFLOW_FILE || inflow->kind == INFLOW_LISTING;
    if (place == PLACE_IMPORT || (place == PLACE_HOUSEKEEPING && !reads))
        return false;
    inflow->site = call_site_here(false);
    /* A framework's own threads read data too. */
    return inflow->site || (reads && system_caller(caller) != CALLER_INTERPRETER);
}

/* Each named region, such as a test, must show its own draws and seeds. */
static uint32_t occasion(const struct inflow *inflow)
{
    return inflow->kind == INFLOW_DRAW || inflow->kind == INFLOW_SEED ? probe_mark_count() : 0;
}

static atomic_uint *site_count(const struct inflow *inflow)
{
    return &site_counts[(hash_pointer(inflow->kind, inflow->site) + occasion(inflow)) % SITE_COUNTERS];
}

bool system_has_room(const struct inflow *inflow)
{
    return *site_count(inflow) < limits[inflow->kind].per_site &&
           kind_counts[inflow->kind] <
               limits[inflow->kind].per_process * (occasion(inflow) ? REGIONS_FACTOR : 1);
}

bool system_admit(const struct inflow *inflow, uint64_t version)
{
    const uint64_t key[] = {
        inflow->kind, (uintptr_t)inflow->site, (uintptr_t)inflow->call, (uintptr_t)inflow->path,
        version,      occasion(inflow)};
    bool fresh = false;
    if (system_has_room(inflow))
        intern_bytes(key, sizeof key, &fresh);
    *site_count(inflow) += fresh;
    kind_counts[inflow->kind] += fresh;
    return fresh;
}

static void load(void)
{
    extents[CALLER_SELF].known = (uintptr_t)load;
    extents[CALLER_ALLOCATOR].known = (uintptr_t)symbol_in(RTLD_DEFAULT, "malloc");
    extents[CALLER_INTERPRETER].known = (uintptr_t)symbol_in(RTLD_DEFAULT, "Py_GetVersion");
    dl_iterate_phdr(measure, NULL);
    blocked_at_start = blocked_signals();
    paths_start();
    process = getpid();
}

static void forked(void)
{
    process = getpid();
    random_forked();
}

const struct probe system_probe = {.name = "system", .load = load, .forked = forked};
