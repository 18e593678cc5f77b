#include "tests/unit/digest/random_tensor.h"

#include "tests/unit/suite.h"

#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

struct guarded guarded_map(size_t size, bool at_end)
{
    size_t page = (size_t)sysconf(_SC_PAGESIZE), inside = (size + page - 1) / page * page;
    struct guarded memory = {.mapped = inside + 2 * page};
    memory.mapping = mmap(NULL, memory.mapped, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    ck_assert(memory.mapping != MAP_FAILED);
    /* qemu refuses an empty range. */
    if (inside > 0)
        ck_assert_int_eq(mprotect(memory.mapping + page, inside, PROT_READ | PROT_WRITE), 0);
    memory.data = memory.mapping + page + (at_end ? inside - size : 0);
    return memory;
}

void guarded_unmap(struct guarded *memory)
{
    munmap(memory->mapping, memory->mapped);
}

static bool one_in(uint64_t chances, uint64_t *seed)
{
    return test_random(seed) % chances == 0;
}

void fill_bytes(char *data, size_t size, uint64_t *seed)
{
    bool all_ones = one_in(5, seed), extremes = one_in(5, seed);
    for (size_t done = 0; done < size; done += sizeof(uint64_t)) {
        uint64_t word = test_random(seed);
        if (all_ones || extremes)
            word = all_ones || word % 4 ? UINT64_MAX : 0;
        memcpy(data + done, &word, size - done < sizeof word ? size - done : sizeof word);
    }
}

void test_tensor_fill(struct test_tensor *tensor, uint64_t *seed)
{
    int ndim = tensor->view.ndim;
    int64_t size = (int64_t)dtype_size(tensor->view.dtype), count = 1, lowest = 0, highest = 0;
    for (int d = 0; d < ndim; d++) {
        int64_t reach = (tensor->shape[d] - 1) * tensor->strides[d];
        *(reach < 0 ? &lowest : &highest) += reach;
        count *= tensor->shape[d];
    }
    size_t span = count ? (size_t)((highest - lowest + 1) * size) : 0;
    size_t misalignment = count && one_in(4, seed) ? 1 + test_random(seed) % 7 : 0;
    bool at_end = one_in(2, seed);
    tensor->memory = guarded_map(span + misalignment, at_end);
    fill_bytes(tensor->memory.data, span + misalignment, seed);
    const char *first = tensor->memory.data + (at_end ? 0 : misalignment) - (count ? lowest * size : 0);
    tensor->view = (struct tensor_view){first, tensor->view.dtype, ndim, tensor->shape, tensor->strides};

    tensor->size = (size_t)(count * size);
    tensor->row_major = malloc(tensor->size + 1);
    for (int64_t i = 0; i < count; i++) {
        int64_t offset = 0, rest = i;
        for (int d = ndim - 1; d >= 0; rest /= tensor->shape[d--])
            offset += rest % tensor->shape[d] * tensor->strides[d];
        memcpy(tensor->row_major + i * size, first + offset * size, (size_t)size);
    }
}

void test_tensor_random(struct test_tensor *tensor, uint64_t *seed)
{
    static const int64_t limits[] = {2, 5, 12, 40, 150, 1200};
    int ndim = (int)(test_random(seed) % 6), order[TENSOR_MAX_DIMS] = {0};
    tensor->view = (struct tensor_view){.dtype = (enum dtype)(test_random(seed) % DTYPE_COUNT), .ndim = ndim};
    bool permuted = one_in(2, seed);
    for (int d = 0; d < ndim; d++) {
        int other = permuted ? (int)(test_random(seed) % (d + 1)) : d;
        order[d] = order[other];
        order[other] = d;
    }
    int64_t room = 30000, stride = one_in(8, seed) ? 2 : 1;
    for (int i = ndim - 1; i >= 0; i--) {
        int64_t limit = limits[test_random(seed) % (sizeof limits / sizeof *limits)];
        int64_t count = 1 + (int64_t)(test_random(seed) % (limit < room ? limit : room));
        room /= count;
        tensor->shape[order[i]] = one_in(100, seed) ? 0 : count;
        if (one_in(8, seed)) {
            tensor->strides[order[i]] = one_in(4, seed); /* overlapping, or broadcast */
            continue;
        }
        tensor->strides[order[i]] = one_in(8, seed) ? -stride : stride;
        stride = stride * count + (one_in(4, seed) ? (int64_t)(test_random(seed) % 9) : 0);
    }
    test_tensor_fill(tensor, seed);
}

void test_tensor_free(struct test_tensor *tensor)
{
    guarded_unmap(&tensor->memory);
    free(tensor->row_major);
}
