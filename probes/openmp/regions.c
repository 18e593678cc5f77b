/* Records OpenMP's parallel regions. Each runs as it would have, but through a function that learns the size
 * of its team, and tells the workers whether they are inside an op. */
#include "probes/native/native.h"
#include "probes/openmp/bodies.h"
#include "runtime/device.h"
#include "util/hash.h"

#include <alloca.h>
#include <errno.h>
#include <stdarg.h>
#include <stdio.h>

enum {
    REGISTER_WORDS = 6
};

enum gnu_variant {
    WHOLE,
    WITH_REDUCTIONS,
    START_ONLY /* of GCC before 4.9: it returns, and the caller runs its own share */
};

struct region {
    void *reductions; /* libgomp looks for these in the first word of the data */
    struct body *body;
    void *data;
    void **words; /* the arguments of a body of LLVM's, after the two of every thread */
    size_t word_count;
    bool inside;
    int team;
};

void call_with_words(const void *function, void *const *words, size_t count);

static _Atomic uint64_t regions_recorded;

/* Between two ops, a region is recorded once however often it runs. */
static void record(const struct region *region)
{
    struct body *body = region->body;
    if (region->inside || body->internal || region->team == 0)
        return;
    uint64_t now = hash_mix(probe_op_count() - regions_recorded, (uint64_t)region->team);
    if (body->last_recorded == now)
        return;
    body->last_recorded = now;
    int saved_errno = errno;
    char mode[48];
    snprintf(mode, sizeof mode, "threads=%d%s", region->team, body->combines ? " combines=1" : "");
    const struct call_site *site = native_site_at(body->function);
    op_end(op_begin(),
           &(struct op_info){.name = REGION_NAME, .mode = mode, .site = site ? site : call_site_here(false)});
    regions_recorded++;
    errno = saved_errno;
}

/* False if there is nothing to learn from the region or to tell it. */
static bool prepare(struct region *region, const struct binding *binding, const void *function,
                    const void *const *return_slot)
{
    struct body *body = region->body = body_of(binding, function);
    if (!body || !body->team.size || !probe_recording())
        return false;
    region->inside = body->internal ? call_inside() : nesting_encloses(return_slot);
    return region->inside || !body->internal;
}

/* Returns how much deeper in calls the thread is for it. */
static int join_team(struct region *region)
{
    bool leads = region->body->team.number() == 0;
    if (leads) {
        region->team = region->body->team.size();
        crew_note_team(&region->body->team, region->team);
    }
    return region->inside && !leads;
}

static void run_gnu_body(void *data)
{
    struct region *region = data;
    int depth = join_team(region);
    call_nest(depth);
    ((void (*)(void *))region->body->function)(region->data);
    call_nest(-depth);
}

/* The longest of libgomp's functions has six more arguments. The others ignore those that they lack. */
static unsigned gnu_parallel(void (*function)(void *), void *data, long a, long b, long c, long d, long e,
                             long f)
{
    const struct binding *binding = hook_binding();
    struct region region = {.data = data};
    bool observed = prepare(&region, binding, function, RETURN_SLOT);
    __typeof__(&gnu_parallel) start = region.body ? region.body->start_region : binding->real;
    unsigned result;
    if (!observed)
        return start(function, data, a, b, c, d, e, f);
    if (binding->hook->variant == START_ONLY) {
        result = start(function, data, a, b, c, d, e, f);
        region.team = region.body->team.size();
    } else {
        region.reductions = binding->hook->variant == WITH_REDUCTIONS ? *(void **)data : NULL;
        result = start(run_gnu_body, &region, a, b, c, d, e, f);
    }
    record(&region);
    return result;
}

static void run_llvm_body(int32_t *thread, int32_t *bound_thread, struct region *region)
{
    void **words = alloca((region->word_count + REGISTER_WORDS) * sizeof *words);
    words[0] = thread;
    words[1] = bound_thread;
    memcpy(words + 2, region->words, region->word_count * sizeof *words);
    int depth = join_team(region);
    call_nest(depth);
    call_with_words(region->body->function, words, region->word_count + 2);
    call_nest(-depth);
}

static void llvm_fork(void *location, int32_t count, void *function, ...)
{
    const struct binding *binding = hook_binding();
    struct region region = {.word_count = count > 0 ? (size_t)count : 0};
    void **words = alloca((region.word_count + REGISTER_WORDS) * sizeof *words);
    words[0] = location;
    words[1] = (void *)(intptr_t)count;
    words[2] = function;
    region.words = words + 3;
    va_list arguments;
    va_start(arguments, function);
    for (size_t i = 0; i < region.word_count; i++)
        region.words[i] = va_arg(arguments, void *);
    va_end(arguments);

    bool observed = prepare(&region, binding, function, RETURN_SLOT);
    __typeof__(&llvm_fork) start = region.body ? region.body->start_region : binding->real;
    if (!observed) {
        call_with_words(start, words, region.word_count + 3);
        return;
    }
    start(location, 1, run_llvm_body, &region);
    record(&region);
}

#define GNU(suffix, variant) \
    HOOK_ROW(hook_GOMP_parallel##suffix, "GOMP_parallel" #suffix, gnu_parallel, 0, variant)

GNU(, WHOLE);
GNU(_sections, WHOLE);
GNU(_loop_static, WHOLE);
GNU(_loop_dynamic, WHOLE);
GNU(_loop_guided, WHOLE);
GNU(_loop_runtime, WHOLE);
GNU(_loop_nonmonotonic_dynamic, WHOLE);
GNU(_loop_nonmonotonic_guided, WHOLE);
GNU(_loop_nonmonotonic_runtime, WHOLE);
GNU(_loop_maybe_nonmonotonic_runtime, WHOLE);
GNU(_reductions, WITH_REDUCTIONS);
GNU(_start, START_ONLY);
GNU(_sections_start, START_ONLY);
GNU(_loop_static_start, START_ONLY);
GNU(_loop_dynamic_start, START_ONLY);
GNU(_loop_guided_start, START_ONLY);
GNU(_loop_runtime_start, START_ONLY);
HOOK_ROW(hook___kmpc_fork_call, "__kmpc_fork_call", llvm_fork, 0, 0);
