#include "nesting.h"

#include "native.h"
#include "runtime/device.h"

#include <signal.h>
#include <stdatomic.h>
#include <stddef.h>

static _Thread_local struct {
    const void *const *volatile slot;
    void (*abandon)(void);
    int depth;
} watched;

static bool on_alternate_stack(void)
{
    stack_t stack;
    return sigaltstack(NULL, &stack) == 0 && stack.ss_flags & SS_ONSTACK;
}

enum nesting nesting_of(const void *const *slot)
{
    const void *const *outer = watched.slot;
    if (!outer)
        return NESTING_NONE;
    enum nesting nesting = (uintptr_t)slot < (uintptr_t)outer ? native_nesting_in(outer)
                           : on_alternate_stack()             ? NESTING_UNSURE
                                                              : NESTING_NONE;
    if (nesting == NESTING_NONE) {
        if (watched.abandon)
            watched.abandon();
        nesting_end(outer);
    }
    return nesting;
}

bool nesting_encloses(const void *const *slot)
{
    enum nesting nesting = nesting_of(slot);
    return nesting == NESTING_NONE ? call_inside() : nesting == NESTING_INSIDE;
}

bool nesting_watch(const void *const *slot, void (*abandon)(void))
{
    if (watched.slot)
        return false;
    watched.abandon = abandon;
    watched.depth = call_nest(0);
    atomic_signal_fence(memory_order_seq_cst);
    watched.slot = slot;
    return true;
}

bool nesting_is_watched(const void *const *slot)
{
    return watched.slot == slot;
}

void nesting_end(const void *const *slot)
{
    if (watched.slot != slot)
        return;
    call_nest(watched.depth - call_nest(0));
    watched.slot = NULL;
}
