/* All that a probe knows of the runtime. Every function is thread-safe, takes no lock around an op, keeps
 * errno, and does nothing once recording has stopped. */
#pragma once

#include "digest/digest.h"
#include "trace/extent.h"
#include "trace/inflow.h"

#define PROBE_EXPORT __attribute__((visibility("default")))

/* One row of probes/probes.c. Any hook may be NULL. */
struct probe {
    const char *name;
    /* When the library loads into a process that is being traced. Must take microseconds if the framework is
     * absent. */
    void (*load)(void);
    /* Before that, traced or not, if any pin is in force. It may start the program again. */
    void (*pin)(char **command);
    /* In the child of a fork. */
    void (*forked)(void);
    /* After each step of a selective trace, on the thread that made it. */
    void (*stepped)(void);
    /* For probes of a language: see call_sites_prepare and call_site_here. */
    void (*prepare_sites)(void);
    const struct call_site *(*site_here)(bool may_wait);
    const struct call_site *(*native_site_here)(void);
    const struct call_site *(*site_in_scope)(const struct call_site *site);
};

/* Ends with NULL. */
extern const struct probe *const probes[];

/* False if this process is not being traced, or no longer. */
bool probe_recording(void);

/* True outside the named regions of a paused trace, where op_begin returns NULL: a probe may skip its work.
 */
bool probe_paused(void);

enum detail probe_detail(void);

/* Whether a window, a filter, a cap or `--detail step` may leave ops out. */
bool probe_selective(void);

/* True while they leave out all, so that op_begin returns NULL. Steps must still be counted. */
bool probe_idle(void);

/* True in the steps that `--detail step` digests. */
bool probe_summarizing(void);

/* False if a filter will drop the op at its end. */
bool probe_wants_op(const char *name, const struct call_site *site);

/* Begins or ends a named region of this process. `facts` is NULL, or lines of KEY=VALUE. */
void probe_mark(bool begins, const char *name, const char *facts);
uint32_t probe_mark_count(void);

/* Changes whenever recording may have been paused: a digest that was kept from before may be stale. */
uint32_t probe_era(void);

/* Whether tensors get sketches as well as digests. */
bool probe_sketching(void);

/* Says that the probe has attached to `what`, such as "torch 2.9.0". */
void probe_attached(const char *probe, const char *what);

/* Says, in the trace and on standard error, that ops will be missed from here on. No comparison with this
 * trace can then be "identical". `reason` is a clause: "this build's RecordFunction has an unknown layout".
 */
void probe_failed(const char *probe, const char *reason);

/* Records a fact about the process; the last value for a key stands. Keys are listed in docs/trace-format.md.
 * Notes alone make no trace, and a forked child inherits them. */
void probe_note(const char *key, const char *value);

/* The same for a variable of the environment that affects numerics, less what may be a credential. */
void probe_note_variable(const char *name, const char *value);

/* Records a call that let something in, once the process next records an op; the runtime fills in its order
 * and step. Its texts must last as long as the process. Allocates nothing. */
void probe_inflow(const struct inflow *inflow);

/* For this thread, while a compiler works: its files and temporary names do not reach the program. */
void probe_mute_inflows(bool mute);

/* For a framework that knows better than the environment. */
void probe_set_rank(int rank, int world_size);

/* How many ops this process and those that it was forked from have recorded. */
uint64_t probe_op_count(void);

/* Says that an optimizer update has finished. */
void probe_step_done(void);

/* Call once the framework has loaded, from a thread that holds the interpreter's lock or can safely wait for
 * it. */
void call_sites_prepare(void);

/* The calling thread's place in the program, valid for the life of the process; NULL if it has none.
 * `may_wait` says that the thread holds no lock of the framework's, so that it can take the interpreter's to
 * look up a new name. */
const struct call_site *call_site_here(bool may_wait);

/* A site that was found another way, with the scope that the program has marked as its layer. */
const struct call_site *call_site_in_scope(const struct call_site *site);

/* As call_site_here, without scopes or compiled code, for a framework whose own threads are no place in the
 * program. */
const struct call_site *script_site_here(bool may_wait);

/* Where an operand's elements live. Data flow joins operands with the same key whose ranges overlap. */
struct place {
    uint64_t storage; /* any key that no other live allocation has; 0 if unknown */
    uint64_t offset;  /* of the first element in that storage, in bytes */
};

struct op;

/* NULL if nothing is being recorded; the op_ functions accept that. Ops may nest, and may end on another
 * thread. */
struct op *op_begin(void);

/* The same for an op that `--detail step` records too, whole. */
struct op *op_begin_summary(void);

/* For a probe that must follow ops to count steps: not NULL while idle. The op then takes only the operands
 * that `--detail step` digests, if any, and is dropped without them. */
struct op *op_begin_counting(void);

/* Whether the op takes a tensor with these flags: if not, a probe need not hash it. */
bool op_wants(const struct op *op, unsigned flags);

/* Hashes the tensor now, unless `flags` (enum operand_flag) say that it has no digest. `name`, of the
 * argument or the variable, may be NULL, and is copied. */
void op_add_tensor(struct op *op, const char *name, const struct tensor_view *tensor, struct place place,
                   unsigned flags);

/* The same for a tensor of at most TENSOR_MAX_DIMS whose digest the probe has already. */
void op_add_hashed_tensor(struct op *op, const char *name, const struct tensor_view *tensor,
                          struct place place, unsigned flags, struct digest digest);

/* After op_add_hashed_tensor, for a tensor that can be read and may be a batch; see trace/row_hashes.h. */
void op_add_rows(struct op *op, const struct tensor_view *tensor, unsigned flags);

/* An argument passed by value: one number (`count` < 0), a list of numbers, or DTYPE_TEXT. Only its digest is
 * kept. */
void op_add_argument(struct op *op, const char *name, enum dtype dtype, const void *values, int64_t count);

/* A generator's state: add it once before the draw, and once with OPERAND_WRITTEN after. `key` tells
 * generators apart; `position` is any fingerprint of the state. */
void op_add_generator(struct op *op, uint64_t key, uint64_t seed, uint64_t position, unsigned flags);

/* Whether the op, which will end with this name, may be one that `--capture` asks for. Asking before its
 * tensors are added spares other ops the copies. */
bool op_captured(struct op *op, const char *name);

/* Adds to a captured op's manifest what it takes to run the op again. Both texts are copied. */
void op_capture_note(struct op *op, const char *key, const char *value);

/* Whether op_add_hashed_tensor will read the view's elements, for a sketch or a capture. */
bool op_needs_values(const struct op *op);

/* Records the op and releases it. Nothing in `info` is used afterwards. */
void op_end(struct op *op, const struct op_info *info);

/* Releases an op that is not to be recorded. */
void op_discard(struct op *op);
