/* What probes know of the runtime if their ops run on a GPU, or inside one another. As with probe.h, every
 * function accepts a NULL op and keeps errno.
 *
 *     op = op_begin();                 or call_begin, for a library that a framework may be calling
 *     op_set_stream(op, stream);
 *     op_add_device_tensor(op, ...);   the inputs
 *     op_enter(op);                    queues their digests, in one launch
 *     ...                              the real work
 *     op_leave(op);
 *     op_add_device_tensor(op, ...);   the outputs
 *     op_end(op, &info);               queues theirs; the op is written when all have arrived
 */
#pragma once

#include "digest/sketch.h"
#include "runtime/probe.h"

enum {
    DEVICE_CURRENT = -1
};

struct device_stream {
    /* A CUstream or cudaStream_t. NULL is the legacy stream; the per-thread one is CU_STREAM_PER_THREAD. */
    void *handle;
    /* Whose default stream is meant: that of an ordinal's primary context, or of the thread's current one. */
    int device;
};

/* The stream that the op's device tensors are hashed on. Without it, the inputs are hashed on the stream of
 * the op's first launch or copy, and the outputs on that of its last; if it has none, they are left to their
 * writers and readers. */
void op_set_stream(struct op *op, struct device_stream stream);

/* op_add_tensor for a tensor whose `data` is a device address. One that cannot be hashed becomes uncovered,
 * and gives the op a gap.
 *
 * So that probes agree, `place.storage` is the address at which the allocation or the framework's block
 * starts. If it is 0, the place is looked up from `data`. */
void op_add_device_tensor(struct op *op, const char *name, const struct tensor_view *tensor,
                          struct place place, unsigned flags);

/* Between these, the library calls and kernels of this thread are the op's children, and no ops of their
 * own. They nest; op_end and op_discard leave too. */
void op_enter(struct op *op);
void op_leave(struct op *op);

/* Whether this thread has entered an op, or its work is claimed. */
bool op_enclosed(void);

/* For a framework that also works between its ops, and on threads of its own, and whose ops show all that
 * comes of it. Outside every op, a thread's calls, kernels and copies are not recorded if `claims` says so.
 */
void device_claim_work(bool (*claims)(void));

/* Appends the children of `from`, which no other thread has entered, to those of `to`. */
void op_copy_children(struct op *to, const struct op *from);

/* For an op that is a call with nothing inside it, and so need not be entered. */
void op_note_call(struct op *op, const char *name);

/* A call into a library, such as cuDNN, that is an op unless it is inside one. */
struct call {
    struct op *op;  /* NULL if it is not an op of its own: then it needs no operands */
    bool outermost; /* false if the library, or another, is calling itself: then it is not recorded at all */
};

/* Pair each with one call_end. */
struct call call_begin(void);

/* The same for a library's set-up, which copies addresses to the device: nothing in it is an op. End it with
 * no `info`. */
struct call call_begin_setup(void);

/* Just before the real call: enters the op, and notes the call as a child. `settings`, or NULL, are the
 * choices that it runs with, as "key=value key=value"; docs/trace-format.md lists the keys. `task` is 0, or a
 * hash of what it computes: it then replaces an earlier child with that task, which was an autotuner's trial.
 */
void call_run(struct call *call, const char *name, const char *settings, uint64_t task);

/* Once its outputs are added. `info` is NULL if the call failed. Without a `site`, it gets the caller's. */
void call_end(struct call *call, const struct op_info *info);

/* Whether this thread is inside an op or a call. */
bool call_inside(void);

/* Takes this thread that many calls deeper, or back: for a worker of another thread's op or call. Returns its
 * depth. */
int call_nest(int levels);

/* Says that a library's own threads may launch the kernels of collectives that its probe has recorded. */
void collectives_defer(void);
bool collectives_are_deferred(void);

/* A framework has carved a block out of a larger allocation, or taken it back. */
void device_block_allocated(const void *address, uint64_t size);
void device_block_freed(const void *address);

/* The rest is for the probe of the driver. */

/* Before this thread queues a kernel or a copy inside an op. */
void op_before_work(struct device_stream stream);

/* Notes a kernel, by its symbol, as a child of the entered op. `settings` may be NULL. */
void op_note_kernel(const char *symbol, const char *settings);

/* A tensor to hash. Its view is valid during the call of `hash`. */
struct device_operand {
    uint32_t index; /* for op_deliver */
    struct tensor_view tensor;
};

struct device_backend {
    /* Queues digests, and with `sketches` sketches, behind the stream's work. Each operand is owed one
     * op_deliver or op_deliver_gap, from any thread and at any time from now on, unless `keep` takes the op.
     */
    void (*hash)(struct op *op, struct device_stream stream, const struct device_operand *operands,
                 size_t count, bool sketches);
    /* As an op with a stream ends or is discarded. True if the stream is being captured: the op has then not
     * run, and belongs to the backend, for op_replay and op_release. */
    bool (*keep)(struct op *op, struct device_stream stream);
    /* Says where the op of this order runs. `place` starts zeroed. */
    void (*place)(struct device_stream stream, uint64_t order, struct stream_place *place);
    struct place (*locate)(const void *address);
    void (*block_allocated)(const void *address, uint64_t size);
    void (*block_freed)(const void *address);
    /* The process is about to end or exec, or has made its --steps: delivers all that is owed, within a
     * bounded time. May be called from a signal handler that calls _exit. */
    void (*finish)(void);
};

/* Until this is called, device tensors are uncovered. */
void device_backend_set(const struct device_backend *backend);

/* `sketch` is NULL unless sketches were asked for. The op may be gone after its last delivery. */
void op_deliver(struct op *op, uint32_t index, struct digest digest, const struct sketch *sketch);

/* `gap` is a noun phrase that lives as long as the process: "a tensor on a GPU with no memory left". */
void op_deliver_gap(struct op *op, uint32_t index, const char *gap);

/* Records a kept op as running now, on `stream`. Returns a copy that is owed the deliveries that the kept op
 * still is; NULL if it is owed none, or if nothing is being recorded. */
struct op *op_replay(const struct op *kept, struct device_stream stream);
void op_release(struct op *kept);
