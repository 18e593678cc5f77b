/* Decides whether a call of BLAS or LAPACK is an op, and records it. */
#include "probes/blas/callers.h"
#include "probes/blas/invocation.h"
#include "runtime/device.h"

#include <errno.h>
#include <stdatomic.h>
#include <string.h>

/* The call that this thread is in. */
static _Thread_local struct {
    const struct registers *registers;
    const void *return_address;
    int depth; /* before it */
    struct call call;
    volatile bool begun;
} running;

static atomic_bool any_recorded;

static void finish(const struct op_info *info)
{
    if (running.begun) {
        running.begun = false;
        call_end(&running.call, info);
    }
    running.call.op = NULL;
    running.registers = NULL;
}

/* A signal handler may have jumped out of the middle of `call_begin` or `call_end`. */
static void abandon(void)
{
    if (!running.begun && call_nest(0) > running.depth)
        call_nest(-1);
    op_leave(running.call.op);
    finish(NULL);
}

/* An error handler, a callback or a signal handler may have left the running call by longjmp or an exception.
 * Its frame is then below this one, or has been used again. */
static bool is_nested(const struct registers *registers)
{
    if (running.registers &&
        (registers >= running.registers || running.registers->return_address != running.return_address))
        abandon();
    return running.registers != NULL;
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

/* False if it has not made the call. */
static bool record(const struct binding *binding, struct registers *registers, int *program_errno)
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
    running.call = call_begin();
    running.begun = true;
    struct op *op = running.call.op;
    if (!op)
        return false;
    char mode[MAX_MODE];
    blas_library_mode(library, mode);
    if (op_captured(op, name_of(hook)))
        op_capture_note(op, "layout", invocation.row_major ? "row-major" : "column-major");
    invocation_add_inputs(&invocation, op);
    call_run(&running.call, name_of(hook), NULL, 0);

    errno = *program_errno;
    blas_forward(registers, binding->real, invocation.stack_words);
    *program_errno = errno;

    /* A callback that called BLAS from another stack has made this call look abandoned. */
    if (running.registers == registers && invocation_add_outputs(&invocation, registers, op))
        finish(&(struct op_info){.name = name_of(hook), .mode = mode});
    return true;
}

void *blas_intercept(struct registers *registers)
{
    const struct binding *binding = hook_binding();
    if (is_nested(registers) || !probe_recording() || probe_paused() || probe_idle())
        return binding->real;
    int program_errno = errno;
    enum caller caller = caller_at(registers->return_address, binding);
    bool called = false;
    if (caller != CALLER_LIBRARY && op_enclosed()) {
        note_child(binding->hook);
    } else if (caller == CALLER_PROGRAM ||
               (caller == CALLER_NUMPY && !is_numpys_own(binding->hook, registers))) {
        running.depth = call_nest(0);
        /* A signal handler's call may come between any two of these. */
        do {
            running.registers = registers;
            running.return_address = registers->return_address;
            atomic_signal_fence(memory_order_seq_cst);
        } while (running.registers != registers);
        called = record(binding, registers, &program_errno);
        finish(NULL);
    }
    errno = program_errno;
    return called ? NULL : binding->real;
}
