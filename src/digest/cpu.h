/* Which instruction sets this CPU and operating system offer. */
#pragma once

#include <stdatomic.h>
#include <stdbool.h>

enum cpu_feature {
    CPU_ANY = 1 << 0,
    CPU_BMI2 = 1 << 1,
    CPU_AVX2 = 1 << 2,
    CPU_ADX = 1 << 3,
    CPU_FMA = 1 << 4,
    CPU_CLMUL = 1 << 5,
    CPU_IFMA = 1 << 6, /* with the rest of AVX-512 that comes with it: F, BW, VL and VBMI */
    CPU_AMD = 1 << 7   /* its maker, which decides how to prefetch */
};

extern atomic_uint cpu_features; /* 0 until cpu_detect has run */
unsigned cpu_detect(void);

/* Asks on first use, not at start-up: CPUID is slow in a virtual machine, and most processes never hash. */
static inline bool cpu_has(unsigned features)
{
    unsigned known = atomic_load_explicit(&cpu_features, memory_order_relaxed);
    return ((known ? known : cpu_detect()) & features) == features;
}
