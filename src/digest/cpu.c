#include "digest/cpu.h"

atomic_uint cpu_features;

#ifdef __x86_64__
#include <cpuid.h>

enum {
    LEAF_VENDOR = 0,
    LEAF_BASIC = 1,
    LEAF_EXTENDED = 7,
    /* The registers that the operating system must save, as bits of XCR0. */
    SAVES_AVX = 0x06,
    SAVES_AVX512 = 0xE6
};

static bool all(unsigned bits, unsigned wanted)
{
    return (bits & wanted) == wanted;
}

static unsigned instruction_sets(void)
{
    unsigned a, b, c = 0, d, saved = 0, features = 0;
    if (__get_cpuid(LEAF_VENDOR, &a, &b, &c, &d) && b == signature_AMD_ebx)
        features |= CPU_AMD;
    if (__get_cpuid(LEAF_BASIC, &a, &b, &c, &d) && all(c, bit_OSXSAVE))
        __asm__ volatile("xgetbv" : "=a"(saved), "=d"(d) : "c"(0));
    if (all(saved, SAVES_AVX) && all(c, bit_FMA))
        features |= CPU_FMA;
    if (all(c, bit_PCLMUL))
        features |= CPU_CLMUL;
    if (!__get_cpuid_count(LEAF_EXTENDED, 0, &a, &b, &c, &d))
        return 0;
    if (all(b, bit_BMI2))
        features |= CPU_BMI2;
    if (all(b, bit_ADX))
        features |= CPU_ADX;
    if (all(saved, SAVES_AVX) && all(b, bit_AVX2))
        features |= CPU_AVX2;
    if (all(saved, SAVES_AVX512) && all(b, bit_AVX512F | bit_AVX512BW | bit_AVX512VL | bit_AVX512IFMA) &&
        all(c, bit_AVX512VBMI))
        features |= CPU_IFMA;
    return features;
}
#else
static unsigned instruction_sets(void)
{
    return 0;
}
#endif

unsigned cpu_detect(void)
{
    unsigned features = CPU_ANY | instruction_sets();
    atomic_store_explicit(&cpu_features, features, memory_order_relaxed);
    return features;
}
