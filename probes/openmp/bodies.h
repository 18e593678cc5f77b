/* What is known of the function that a compiler has made of a parallel region's body. */
#pragma once

#include "runtime/crew.h"
#include "runtime/hooks.h"

#include <stdatomic.h>
#include <stdint.h>

struct body {
    const void *function;
    /* Both from the copy of the runtime that the function's own calls go to, which may lack any of `team`. */
    void *start_region;
    struct team_runtime team;
    bool internal; /* to a library whose work is observed in another way */
    bool combines;
    _Atomic uint64_t last_recorded; /* a hash of when, and with what team */
};

/* Valid for the life of the process; NULL if memory is short. Keeps errno. */
struct body *body_of(const struct binding *binding, const void *function);
