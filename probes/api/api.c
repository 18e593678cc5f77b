/* The other side of include/ndbisect.h. */
#include "builtin.h"
#include "include/ndbisect.h"
#include "probes/native/native.h"
#include "runtime/device.h"
#include "runtime/symbols.h"
#include "scopes.h"
#include "util/hash.h"

#include <dlfcn.h>
#include <stdatomic.h>
#include <unistd.h>

#define MAX_SPAN_BYTES (INT64_C(1) << 47)

_Static_assert((int)NDBISECT_BOOL == DTYPE_BOOL && (int)NDBISECT_COMPLEX128 == DTYPE_COMPLEX128,
               "the header's types have the numbers that traces give them");

/* Why the array cannot be read, or NULL. */
static const char *find_gap(const struct tensor_view *array)
{
    if (array->dtype <= DTYPE_UNKNOWN || array->dtype > DTYPE_COMPLEX128)
        return "a recorded array of an unknown type";
    if (array->ndim < 0 || array->ndim > TENSOR_MAX_DIMS || (array->ndim > 0 && !array->shape))
        return "a recorded array with an impossible shape";
    bool empty = false, impossible = false;
    int64_t count = 1, reach;
    for (int i = 0; i < array->ndim; i++) {
        empty |= array->shape[i] == 0;
        impossible |=
            array->shape[i] < 0 || __builtin_mul_overflow(count, array->shape[i], &count) ||
            count > MAX_SPAN_BYTES ||
            (array->strides && (__builtin_mul_overflow(array->shape[i] - 1, array->strides[i], &reach) ||
                                reach > MAX_SPAN_BYTES || reach < -MAX_SPAN_BYTES));
    }
    if (impossible)
        return "a recorded array with an impossible shape";
    return array->data || empty ? NULL : "a recorded array at a null pointer";
}

/* An op even inside another, such as a region or a framework's custom op: the program asked for it. */
static void record(const char *name, const void *data, int dtype, int ndim, const int64_t *shape,
                   const int64_t *strides)
{
    static atomic_bool attached;
    if (!attached) {
        probe_attached("api", "ndbisect.h");
        attached = true;
    }
    struct op *op = op_begin_summary();
    if (!op)
        return;
    struct tensor_view array = {data, (enum dtype)dtype, ndim, shape, strides};
    const char *gap = find_gap(&array);
    if (gap)
        op_add_tensor(op, name, &(struct tensor_view){.dtype = DTYPE_UNKNOWN}, (struct place){0},
                      OPERAND_UNCOVERED);
    else
        op_add_tensor(op, name, &array, (struct place){(uintptr_t)data}, 0);
    op_note_call(op, RECORD_OP_NAME);
    const struct call_site *site = native_site_first(__builtin_return_address(0));
    op_end(op, &(struct op_info){RECORD_OP_NAME, .gap = gap, .site = site, .kind = OP_EXPORT});
}

static void region_begin(const char *name, const char *facts)
{
    probe_mark(true, name, facts);
}

static void region_end(const char *name, const char *facts)
{
    probe_mark(false, name, facts);
}

static bool loaded;

static const struct ndbisect_api api = {
    NDBISECT_API_VERSION, record,       probe_step_done, scope_begin, scope_end,
    call_sites_prepare,   region_begin, region_end,
};

/* Every Linux program can call this without linking anything, which is not so of dlsym; and linkers settle a
 * weak symbol of a program that is not position-independent before it runs. */
PROBE_EXPORT size_t confstr(int name, char *buffer, size_t size)
{
    static __typeof__(&confstr) _Atomic real;
    const struct ndbisect_api *table = &api;
    if (name == NDBISECT_CONFSTR && loaded) {
        if (buffer && size >= sizeof(void *))
            memcpy(buffer, (const void *)&table, sizeof(void *));
        return sizeof(void *);
    }
    if (!real)
        real = symbol_in(RTLD_NEXT, "confstr");
    return real(name, buffer, size);
}

static void load(void)
{
    /* Looking the real function up later would clear the program's dlerror. */
    confstr(_CS_PATH, NULL, 0);
    builtin_offer();
    loaded = true;
}

const struct probe api_probe = {.name = "api", .load = load, .site_in_scope = scope_apply};
