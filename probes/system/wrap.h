/* Defines a wrapper of a function of the C library. */
#pragma once

#include "runtime/probe.h"
#include "runtime/symbols.h"

#include <dlfcn.h>

#define CALLER __builtin_return_address(0)

/* The headers rename some of these functions and inline others, so wrappers get their symbols by label. Real
 * functions are looked up at start-up, since a later look-up would clear the program's dlerror. */
#define WRAP(result, name, parameters)                                   \
    PROBE_EXPORT result wrap_##name parameters __asm__(#name);           \
    static __typeof__(&wrap_##name) real_##name(void)                    \
    {                                                                    \
        static void *_Atomic real;                                       \
        if (!real)                                                       \
            real = symbol_in(RTLD_NEXT, #name);                          \
        return real;                                                     \
    }                                                                    \
    __attribute__((constructor(101))) static void find_real_##name(void) \
    {                                                                    \
        real_##name();                                                   \
    }                                                                    \
    result wrap_##name parameters
