/* Binds hooks to the definitions that they stand in for. Nothing here takes a lock: the dynamic linker may
 * hold its own, and call a constructor that calls a hooked function. */
#include "runtime/hooks_entry.h"
#include "runtime/runtime.h"
#include "runtime/symbols.h"
#include "util/hash.h"
#include "util/text.h"

#include <dlfcn.h>
#include <errno.h>
#include <stdlib.h>

enum {
    MAX_CALLERS = 1 << 16,
    MAX_COLLISIONS = 16,
    MOST_UNASKED = 4,
    /* A failure in each of the hooked libraries: the driver's CUDA_ERROR_UNKNOWN. */
    NO_DEFINITION = 999
};

#define FOR_HOOKS(each) \
    for (const struct hook *const *(each) = __start_ndbisect_hooks; (each) < __stop_ndbisect_hooks; (each)++)

static struct listed_library {
    struct hooked_library library;
    struct listed_library *next;
    bool forwards;
} * _Atomic libraries;

/* The nth has the nth thunk. */
static const struct binding *_Atomic bindings[MAX_BINDINGS];

static const struct caller {
    const void *address;
    const struct binding *binding;
} * _Atomic callers[MAX_CALLERS];

/* A signal handler may enter a hook before the wrapper that it interrupted has asked for its binding. */
static _Thread_local struct {
    const struct binding *running, *volatile unasked[MOST_UNASKED];
    volatile unsigned unasked_count;
} thread;

const struct binding *hook_binding(void)
{
    unsigned count = thread.unasked_count;
    if (count == 0)
        return thread.running;
    const struct binding *binding = thread.unasked[(count - 1) % MOST_UNASKED];
    thread.unasked_count = count - 1;
    thread.running = binding;
    return binding;
}

/* TensorFlow exports NVIDIA's names for stubs that find the real functions with dlsym, where they are
 * wrapped. */
static bool holds_stubs(const char *path)
{
    const char *slash = strrchr(path, '/');
    return strstr(slash ? slash : path, "tensorflow") != NULL;
}

static struct hooked_library *library_at(const void *address)
{
    struct listed_library *added = calloc(1, sizeof *added);
    if (!added || !(added->library.handle = symbols_library_at(address, &added->library.path))) {
        free(added);
        return NULL;
    }
    added->forwards = holds_stubs(added->library.path);
    added->next = libraries;
    do {
        for (struct listed_library *known = added->next; known; known = known->next) {
            if (known->library.handle == added->library.handle) {
                free(added);
                return &known->library;
            }
        }
    } while (!atomic_compare_exchange_weak(&libraries, &added->next, added));
    return &added->library;
}

/* The index of the binding, or -1 if there can be none. */
static int bind(const struct hook *hook, void *real)
{
    struct binding *added = malloc(sizeof *added);
    struct hooked_library *library = added ? library_at(real) : NULL;
    uint64_t hash = hash_pointer((uintptr_t)hook, real);
    for (int tries = 0; library && tries < MAX_BINDINGS; tries++) {
        int i = (int)((hash + tries) % MAX_BINDINGS);
        const struct binding *known = NULL;
        *added = (struct binding){hook, real, library};
        if (atomic_compare_exchange_strong(&bindings[i], &known, added))
            return i;
        if (known->hook == hook && known->real == real) {
            free(added);
            return i;
        }
    }
    free(added);
    return -1;
}

void *hook_thunk_for(const struct hook *hook, void *real)
{
    int saved_errno = errno, index = bind(hook, real);
    errno = saved_errno;
    return index < 0 ? real : (void *)(hook_thunks + index * THUNK_BYTES);
}

static void *enter(const struct binding *binding)
{
    const struct hook *hook = binding->hook;
    if (!(settings.traced || hook->pins) || ((const struct listed_library *)binding->library)->forwards)
        return binding->real;
    if (hook->notice) {
        int saved_errno = errno;
        hook->notice(hook->name);
        errno = saved_errno;
    }
    thread.running = binding;
    if (!hook->wrapper)
        return binding->real;
    unsigned count = thread.unasked_count;
    thread.unasked_count = count + 1;
    thread.unasked[count % MOST_UNASKED] = binding;
    return hook->wrapper;
}

void *hook_choose_thunk(unsigned index)
{
    return enter(bindings[index]);
}

/* Only a weak reference to a library that is absent gets here. */
static long fail_call(void)
{
    return NO_DEFINITION;
}

static void remember_caller(const struct caller *_Atomic *slot, const void *address,
                            const struct binding *binding)
{
    const struct caller *none = NULL;
    struct caller *caller = malloc(sizeof *caller);
    if (caller)
        *caller = (struct caller){address, binding};
    if (!atomic_compare_exchange_strong(slot, &none, caller))
        free(caller);
}

void *hook_real_for(const void *entry, const void *caller)
{
    const struct hook *hook = hook_awake(entry);
    /* The function that a wrapper called has jumped here, so it is the caller. */
    if (thread.running && symbol_is_ours(caller))
        caller = thread.running->real;
    uint64_t hash = hash_pointer((uintptr_t)hook, caller);
    const struct caller *_Atomic *vacancy = NULL;
    for (int i = 0; i < MAX_COLLISIONS && !vacancy; i++) {
        const struct caller *known = callers[(hash + i) % MAX_CALLERS];
        if (!known)
            vacancy = &callers[(hash + i) % MAX_CALLERS];
        else if (known->address == caller && known->binding->hook == hook)
            return enter(known->binding);
    }
    int saved_errno = errno;
    void *real = symbol_for_caller(hook->name, caller);
    real = real ? real : symbol_anywhere(hook->name, NULL);
    int index = real ? bind(hook, real) : -1;
    if (index >= 0 && vacancy)
        remember_caller(vacancy, caller, bindings[index]);
    errno = saved_errno;
    if (index >= 0)
        return enter(bindings[index]);
    return real ? real : (void *)fail_call;
}

struct dlsym_answer hook_answer_dlsym(void *handle, const char *name, const void *caller)
{
    const struct dlsym_answer pass_on = {.pass_on_to = symbols_real_dlsym()};
    references_hook_deep(handle);
    const struct hook *hook = name && !symbol_is_ours(caller) ? hook_named(name) : NULL;
    if (!hook || (handle == RTLD_NEXT && !symbols_precede_ours(caller)))
        return pass_on;
    void *found = symbol_in(handle, name);
    if (handle == RTLD_NEXT ? found != NULL : !found || (handle == RTLD_DEFAULT && !symbol_is_ours(found)))
        return pass_on;
    if (found && symbol_is_ours(found))
        found = handle == RTLD_DEFAULT ? symbol_for_caller(name, caller) : symbol_in(RTLD_NEXT, name);
    /* Only this library has the symbol, so the program must get the error that it would have got. */
    if (!found)
        return (struct dlsym_answer){symbols_real_dlsym()(RTLD_NEXT, name)};
    return (struct dlsym_answer){hook_thunk_for(hook, found)};
}

void *hook_find(const struct hooked_library *library, const char *name)
{
    int saved_errno = errno;
    void *address = symbol_in(library->handle, name);
    errno = saved_errno;
    return address;
}

void *hook_wrap(struct hooked_library *library, const char *prefix, void *address)
{
    FOR_HOOKS (hook)
        if (address && starts_with((*hook)->name, prefix) && hook_find(library, (*hook)->name) == address)
            return hook_thunk_for(*hook, address);
    return address;
}
