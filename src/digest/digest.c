#include "digest/digest.h"

#include "digest/kernel.h"

static struct digest to_digest(residue value)
{
    return (struct digest){(uint64_t)value, (uint64_t)(value >> 64)};
}

static residue from_digest(struct digest digest)
{
    return residue_of((uint128)digest.high << 64 | digest.low);
}

const struct digest_kernel *const digest_kernels[] = {
#ifdef __x86_64__
    &kernel_ifma, &kernel_avx2, &kernel_mulx,
#endif
    &kernel_portable, NULL};

static const struct digest_kernel *best_kernel(void)
{
    const struct digest_kernel *const *kernel = digest_kernels;
    while (kernel[1] && !cpu_has((*kernel)->needs))
        kernel++;
    return *kernel;
}

struct digest digest_bytes(const void *data, size_t size)
{
    const struct digest_kernel *kernel = best_kernel();
    return to_digest(kernel->bytes(data, size, kernel->ahead));
}

struct digest digest_tensor(const struct tensor_view *tensor)
{
    return to_digest(strided_digest(best_kernel(), tensor));
}

struct digest digest_part(const struct tensor_view *tensor, unsigned part, unsigned parts)
{
    return to_digest(strided_part(best_kernel(), tensor, part, parts));
}

struct digest digest_add(struct digest a, struct digest b)
{
    return to_digest(residue_add(from_digest(a), from_digest(b)));
}

struct digest digest_concat(struct digest head, uint64_t head_size, struct digest tail)
{
    return to_digest(
        residue_add(from_digest(head), residue_scale(from_digest(tail), factor_shift(head_size))));
}

bool digest_locate(struct digest a, struct digest b, size_t element_size, uint64_t count, uint64_t *index,
                   uint64_t *distance)
{
    if (element_size == 0 || element_size > sizeof(uint64_t) || digest_equal(a, b))
        return false;
    uint64_t largest = UINT64_MAX >> (64 - 8 * element_size);
    /* Up by the rest of a word, then down by a whole one. */
    factor down = residue_of(residue_absorb(factor_shift(sizeof(uint64_t) - element_size), 0));
    residue change = residue_subtract(from_digest(a), from_digest(b));
    for (uint64_t i = 0; i < count; i++, change = residue_scale(change, down)) {
        uint128 magnitude = change <= largest ? change : PRIME - change;
        if (magnitude <= largest) {
            *index = i;
            *distance = (uint64_t)magnitude;
            return true;
        }
    }
    return false;
}

const char *digest_implementation(void)
{
    return best_kernel()->name;
}
