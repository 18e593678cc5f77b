/* zlib's CRC-32, by carry-less multiplication where the CPU has it. zlib's own tables would have left the
 * cache between one op and the next. */
#include "trace/format.h"

#ifdef __x86_64__
#include "digest/cpu.h"

#include <immintrin.h>
#include <string.h>

enum {
    LANE = sizeof(__m128i)
};

__attribute__((target("pclmul"))) static uint32_t fold(uint32_t so_far, const unsigned char *data,
                                                       size_t size)
{
    /* Bit-reflected: x^160 and x^96 modulo the polynomial; x^64 modulo it; it, and x^64 divided by it. */
    const __m128i onward = _mm_set_epi64x(0x0CCAA009E, 0x1751997D0), halve = _mm_set_epi64x(0, 0x163CD6124);
    const __m128i barrett = _mm_set_epi64x(0x1F7011641, 0x1DB710641), word = _mm_set_epi32(0, 0, 0, -1);

    /* Leading zeros do not change a remainder, so they pad the data to whole lanes. */
    unsigned char head[2 * LANE] = {0}, *first = head + LANE - size % LANE;
    uint32_t start;
    memcpy(&start, data, sizeof start);
    start ^= ~so_far;
    memcpy(first, data, LANE);
    memcpy(head + LANE, data + size % LANE, LANE);
    memcpy(first, &start, sizeof start);

    __m128i sum = _mm_loadu_si128((const void *)head), next = _mm_loadu_si128((const void *)(head + LANE));
    for (size_t at = size % LANE + LANE;; at += LANE) {
        sum = _mm_clmulepi64_si128(sum, onward, 0x00) ^ _mm_clmulepi64_si128(sum, onward, 0x11) ^ next;
        if (at == size)
            break;
        next = _mm_loadu_si128((const void *)(data + at));
    }
    sum = _mm_clmulepi64_si128(sum, onward, 0x10) ^ _mm_srli_si128(sum, 8);
    sum = _mm_clmulepi64_si128(sum & word, halve, 0x00) ^ _mm_srli_si128(sum, 4);
    __m128i quotient = _mm_clmulepi64_si128(sum & word, barrett, 0x10) & word;
    return ~(uint32_t)_mm_cvtsi128_si32(
        _mm_srli_si128(_mm_clmulepi64_si128(quotient, barrett, 0x00) ^ sum, 4));
}
#endif

uint32_t checksum_records(uint32_t so_far, const void *data, size_t size)
{
#ifdef __x86_64__
    if (size >= LANE && cpu_has(CPU_CLMUL))
        return fold(so_far, data, size);
#endif
    return checksum(so_far, data, size);
}
