#include "probes/pytorch/quiet.h"

#include "probes/pytorch/operands.h"
#include "probes/pytorch/thread.h"
#include "runtime/callers.h"

#include <stdatomic.h>

static bool is_special(const struct tensor_impl *tensor)
{
    const struct tensor_fields *fields = tensor_fields(tensor);
    return fields->has_device && (fields->device_type != DEVICE_CPU || !is_instance(tensor, CLASS_TENSOR) ||
                                  fields->keys & (layout.python_keys | layout.transform_keys));
}

/* Another callback, such as a profiler's, must still see every call. Autograd may copy the argument of an
 * in-place op, and that copy is an op. */
bool quiet_suits(const struct record *record, const struct torch_operator *op, const struct value *arguments)
{
    if (!(op->traits & TRAIT_PLAIN) || !record_own_callbacks(record))
        return false;
    if (op->traits & TRAIT_WRITES && record_sequence(record) >= 0 && torch.grad_enabled())
        return false;
    return !operands_any(op, arguments, is_special) && !torch.dispatch_modes();
}

void quiet_spare_outputs(const struct record *record)
{
    struct step_callbacks *callbacks = record_own_callbacks(record);
    if (callbacks)
        callbacks->needs_outputs = false;
}

bool quiet_spared_outputs(const struct record *record)
{
    return record_own_callbacks(record) && !record_own_callbacks(record)->needs_outputs;
}

PROBE_EXPORT struct step_callbacks *find_callbacks(struct step_callbacks *result,
                                                   uint8_t scope) __asm__(STEP_CALLBACKS);

static const struct hook finding = {STEP_CALLBACKS};
static struct callers libtorch;
static __typeof__(&find_callbacks) _Atomic libtorch_finder;

void quiet_prepare(void)
{
    callers_add(&libtorch, "/libtorch_cpu.so");
    if (libtorch.count > 0)
        libtorch_finder = hook_real_for(&finding, (const void *)libtorch.segments[0].start);
}

/* The dispatcher asks this before each call, traced or not, and boxes the arguments if there are any. */
struct step_callbacks *find_callbacks(struct step_callbacks *result, uint8_t scope)
{
    const void *caller = __builtin_return_address(0);
    __typeof__(&find_callbacks) real = atomic_load_explicit(&libtorch_finder, memory_order_acquire);
    if (!real || !callers_hold(&libtorch, caller)) {
        real = hook_real_for(&finding, caller);
    } else if (this_thread.quiet_record && scope == SCOPE_FUNCTION) {
        result->present = false;
        return result;
    }
    return real(result, scope);
}
