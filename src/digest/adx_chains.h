/* The digest on the scalar multiplier, with ADX, for kernels that keep the vector ones busy meanwhile. */
#pragma once

#include "digest/kernel.h"

enum {
    CHAINS = 3 /* enough to hide the multiply's latency */
};

struct chain {
    uint64_t low, high;
};

/* residue_absorb for each word of a cache line, but a word enters after the division and not before. The
 * words' carries run through one flag and the products' through another. */
ALWAYS_INLINE void absorb_line(struct chain *chain, const char *line)
{
#define ABSORB(offset, high, next_high)       \
    "mulx %[low], %[low], " next_high "\n\t"  \
    "adox " #offset "(%[line]), " high "\n\t" \
    "adcx " high ", %[low]\n\t"
#define ABSORB_TWO(first, second) ABSORB(first, "%[high]", "%[spare]") ABSORB(second, "%[spare]", "%[high]")
    uint64_t spare;
    __asm__ volatile("xor %k[spare], %k[spare]\n\t" /* clears both flags */
                     ABSORB_TWO(0, 8) ABSORB_TWO(16, 24) ABSORB_TWO(32, 40)
                         ABSORB_TWO(48, 56) "mov $0, %k[spare]\n\t"
                                            "adcx %[spare], %[high]\n\t"
                                            "adox %[spare], %[high]"
                     : [low] "+&r"(chain->low), [high] "+&r"(chain->high), [spare] "=&r"(spare)
                     : [line] "r"(line), "d"(MULTIPLIER), "m"(*(const char(*)[CACHE_LINE])line)
                     : "cc");
#undef ABSORB_TWO
#undef ABSORB
}

/* The digest of the bytes that the chains took, `share` each, and of those after them, given as `rest`. */
ALWAYS_INLINE residue join_chains(const struct chain chains[CHAINS], size_t share, residue rest)
{
    factor up = factor_shift(share);
#pragma GCC unroll 3
    for (int i = CHAINS - 1; i >= 0; i--) {
        uint128 chain = residue_absorb((uint128)chains[i].high << 64 | chains[i].low, 0);
        rest = residue_scale(residue_add(rest, residue_of(chain)), up);
    }
    return rest;
}
