/* Records that entropy was read or drawn from, though never what it was, and the seeds that are not from it.
 */
#include "probes/native/modules.h"
#include "probes/pins/pins.h"
#include "runtime/hooks.h"
#include "system.h"
#include "util/text.h"

#include <dlfcn.h>
#include <stdatomic.h>
#include <time.h>
#include <unistd.h>

enum {
    CLOCK_SLACK_SECONDS = 60,
    NANOSECONDS = 1000000000,
    MILLISECONDS = 1000
};

static _Thread_local unsigned filling, fills;
static atomic_bool program_has_entropy;

unsigned entropy_filling(void)
{
    filling++;
    return fills;
}

bool entropy_filled(unsigned mark)
{
    filling--;
    return fills != mark;
}

/* Libraries read entropy for keys, names and hash tables. Those of a language do it for the program. */
static bool on_own_behalf(const void *caller)
{
    const struct module *module = caller ? module_at((uintptr_t)caller) : NULL;
    if (!caller || system_caller(caller) == CALLER_INTERPRETER ||
        (module && module->path && !starts_with(module->path, "/usr/lib") &&
         !starts_with(module->path, "/lib")))
        return true;
    Dl_info info;
    return interpreter_place() == PLACE_NO_PYTHON && dladdr(caller, &info) && info.dli_fname &&
           (strstr(info.dli_fname, "c++.so") || strstr(info.dli_fname, "libgfortran"));
}

static void record_read(const char *call, const void *caller, bool wanted)
{
    struct inflow read = {INFLOW_ENTROPY, .call = call};
    if (wanted && system_locate(&read, caller) && system_admit(&read, 0))
        probe_inflow(&read);
}

/* Python reads entropy for itself as it starts and imports. */
static void note_entropy(const void *caller)
{
    enum python_place place = interpreter_place();
    if (place != PLACE_IMPORT && (place != PLACE_NO_PYTHON || system_caller(caller) != CALLER_INTERPRETER))
        program_has_entropy = true;
}

void entropy_read(const char *call, const void *caller)
{
    struct visit visit;
    if (!probe_recording() || system_caller(caller) == CALLER_ALLOCATOR)
        return;
    if (filling) {
        fills++;
    } else if (system_affords(INFLOW_ENTROPY) && system_enter(&visit, caller)) {
        note_entropy(caller);
        record_read(call, caller, on_own_behalf(caller));
        system_leave(&visit);
    } else {
        program_has_entropy = true;
    }
}

/* It mostly asks the processor, and not the system. */
static unsigned read_device(void *device)
{
    const struct binding *binding = hook_binding();
    struct visit visit;
    unsigned value;
    if (pin_random_device(&value, __builtin_return_address(0)))
        return value;
    if (probe_recording() && system_affords(INFLOW_ENTROPY) && system_enter(&visit, NULL)) {
        note_entropy(NULL);
        record_read("std::random_device", NULL, interpreter_place() == PLACE_NO_PYTHON);
        system_leave(&visit);
    }
    return HOOK_REAL(binding, read_device)(device);
}

HOOK_PIN(_ZNSt13random_device9_M_getvalEv, read_device);

bool entropy_drawn(const char *call, unsigned flags, const struct call_site *made)
{
    struct visit visit;
    struct inflow draw = {INFLOW_DRAW, flags, call, .made = made};
    if (!system_enter(&visit, NULL))
        return false;
    bool own = system_locate(&draw, NULL);
    if (own && !program_has_entropy)
        program_has_entropy = true;
    if (own && system_admit(&draw, (uintptr_t)made))
        probe_inflow(&draw);
    system_leave(&visit);
    return own;
}

/* In seconds or thousandths of them, whole or cut to 32 bits; in finer units only whole. */
bool seed_is_the_time(uint64_t seed, uint64_t earlier_seconds)
{
    struct timespec now;
    clock_gettime(CLOCK_REALTIME, &now);
    for (uint64_t unit = 1; unit <= NANOSECONDS; unit *= MILLISECONDS) {
        uint64_t age = ((uint64_t)now.tv_sec + 1) * unit - seed;
        if ((unit <= MILLISECONDS && seed <= UINT32_MAX ? (uint32_t)age : age) <=
            (CLOCK_SLACK_SECONDS + earlier_seconds) * unit)
            return true;
    }
    return false;
}

void entropy_seeded(const char *call, uint64_t seed, unsigned flags, const void *caller)
{
    struct visit visit;
    if (!probe_recording() || !system_affords(INFLOW_SEED) || !system_enter(&visit, caller))
        return;
    unsigned source = seed_is_the_time(seed, 0) ? INFLOW_CLOCK : seed == (uint64_t)getpid() ? INFLOW_PID : 0;
    struct inflow seeding = {INFLOW_SEED, flags | source, call, .value = seed};
    if ((source || !program_has_entropy) && system_locate(&seeding, caller) && on_own_behalf(caller) &&
        system_admit(&seeding, seed))
        probe_inflow(&seeding);
    system_leave(&visit);
}
