/* Decides whether a call of BLAS or LAPACK is an op, and records it. */
#include "probes/blas/callers.h"
#include "probes/blas/invocation.h"
#include "probes/native/nesting.h"
#include "runtime/device.h"
#include "runtime/symbols.h"

#include <errno.h>
#include <stdatomic.h>
#include <string.h>

/* The watched call. */
static _Thread_local struct {
    struct call call;
    const struct binding *volatile binding; /* between call_begin and call_end */
} running;

static atomic_bool any_recorded;

static void finish(const struct op_info *info)
{
    if (running.binding) {
        running.binding = NULL;
        call_end(&running.call, info);
    }
    running.call.op = NULL;
}

/* A signal handler may have jumped out of the middle of `call_end`. */
static void abandon(void)
{
    op_leave(running.call.op);
    finish(NULL);
}

/* A tail call, or a LAPACK of any name that calls BLAS. */
static bool comes_from_running(const void *return_address)
{
    const struct binding *binding = running.binding;
    return binding &&
           (symbol_is_ours(return_address) || caller_at(return_address, binding) == CALLER_LIBRARY);
}

/* As it is imported, NumPy tries its BLAS on two ones. And it copies arrays to and from LAPACK's layout, line
 * by line and even if nothing has written them. */
static bool is_numpys_own(const struct hook *hook, const struct registers *registers)
{
    const struct routine *routine = routine_of(hook);
    return strcmp(routine->name + 1, "copy") == 0 ||
           (!any_recorded && hook->variant & SPELLED_CBLAS && routine == &routines[ROUTINE_sdot] &&
            (int32_t)registers->integers[0] == 2);
}

static const char *name_of(const struct hook *hook)
{
    return hook->variant & SPELLED_CBLAS ? routine_of(hook)->cblas_name : routine_of(hook)->name;
}

static void note_child(const struct hook *hook)
{
    struct call call = call_begin();
    call_run(&call, name_of(hook), NULL, 0);
    call_end(&call, NULL);
}

/* For a call that is not watched, and so may leave no state behind. */
static struct op *begin_apart(const char *name)
{
    struct op *op = op_begin();
    if (op)
        op_note_call(op, name);
    return op;
}

/* False if it has not made the call. */
static bool record(const struct binding *binding, struct registers *registers, bool watched,
                   int *program_errno)
{
    static _Thread_local bool prepared;
    const struct hook *hook = binding->hook;
    struct blas_library *library = blas_library_of(binding->library);
    struct invocation invocation;
    if (!library || (hook->variant & SPELLED_BARE && strcmp(library->family, "MKL") != 0) ||
        !invocation_decode(&invocation, hook, library, registers))
        return false;
    if (!prepared) {
        call_sites_prepare();
        prepared = true;
        any_recorded = true;
    }
    char mode[MAX_MODE];
    struct op_info info = {.name = name_of(hook), .mode = mode};
    if (watched) {
        running.call = call_begin();
        atomic_signal_fence(memory_order_seq_cst);
        running.binding = binding;
    }
    struct op *op = watched ? running.call.op : begin_apart(info.name);
    if (!op)
        return false;
    blas_library_mode(library, mode);
    if (op_captured(op, info.name))
        op_capture_note(op, "layout", invocation.row_major ? "row-major" : "column-major");
    invocation_add_inputs(&invocation, op);
    if (watched)
        call_run(&running.call, info.name, NULL, 0);

    errno = *program_errno;
    blas_forward(registers, binding->real, invocation.stack_words);
    *program_errno = errno;

    if (watched && !nesting_is_watched(&registers->return_address)) {
        watched = false;
        op = begin_apart(info.name);
        op_add_tensor(op, NULL, &(struct tensor_view){0}, (struct place){0}, OPERAND_UNCOVERED);
        info.gap = "the inputs of a call that was suspended for one on another stack";
    }
    bool accepted = op && invocation_add_outputs(&invocation, registers, op);
    if (watched) {
        finish(accepted ? &info : NULL);
    } else {
        info.site = call_site_here(false);
        op_end(op, accepted ? &info : NULL);
    }
    return true;
}

/* False if it has not made the call. */
static bool observe(const struct binding *binding, struct registers *registers, int *program_errno)
{
    const void *const *slot = &registers->return_address;
    enum caller caller = caller_at(*slot, binding);
    if (caller == CALLER_LIBRARY || comes_from_running(*slot))
        return false;
    enum nesting nesting = nesting_of(slot);
    if (nesting == NESTING_NONE && op_enclosed()) {
        note_child(binding->hook);
        return false;
    }
    if (nesting == NESTING_INSIDE || caller == CALLER_FRAMEWORK ||
        (caller == CALLER_NUMPY && is_numpys_own(binding->hook, registers)))
        return false;
    bool called = record(binding, registers, nesting_watch(slot, abandon), program_errno);
    if (nesting_is_watched(slot))
        finish(NULL);
    nesting_end(slot);
    return called;
}

void *blas_intercept(struct registers *registers)
{
    const struct binding *binding = hook_binding();
    int program_errno = errno;
    bool called =
        probe_recording() && !probe_paused() && !probe_idle() && observe(binding, registers, &program_errno);
    errno = program_errno;
    return called ? NULL : binding->real;
}
