/* Records ops: gathers their operands, and appends them to the calling thread's tail. */
#include "runtime/record.h"

#include "runtime/audit.h"
#include "runtime/capture.h"
#include "runtime/crew.h"
#include "util/shield.h"

#include <errno.h>
#include <pthread.h>
#include <stdlib.h>

enum {
    /* An op may end on a thread that begins none, where spare ones would pile up. */
    MAX_SPARE_OPS = 8,
    /* But ggml has one open for each token of a batch. */
    MAX_OWN_SPARE_OPS = 4096,
    /* Enough for most ops, since each allocation takes a shield. */
    FIRST_BUFFER_BYTES = 512
};

/* What a thread records with. When the thread ends, the next new one takes it over, so neither memory nor the
 * file grows with the number of threads that there have been. */
struct recorder {
    struct recorder *next;
    atomic_bool taken;
    volatile bool busy; /* its thread is changing it */
    uint32_t thread;
    struct tail *tail;
    struct op *spare_ops;
    int spare_count, made_count;
    struct sketch_cache *sketches;
};

static struct recorder *_Atomic recorders;
static struct recorder *inherited; /* stay reachable, for a program that checks for leaks */
static _Thread_local struct recorder *volatile own_recorder;
static pthread_key_t thread_end;
static _Atomic uint32_t thread_count, steps_done;
static _Atomic uint64_t next_order;
static volatile uint64_t first_order; /* earlier ops are the parent's, even if a child ends them */
static atomic_bool training;

static void release_recorder(void *recorder)
{
    own_recorder = NULL;
    ((struct recorder *)recorder)->taken = false;
}

static struct recorder *take_recorder(void)
{
    struct recorder *recorder = recorders;
    while (recorder && atomic_exchange(&recorder->taken, true))
        recorder = recorder->next;
    if (!recorder) {
        recorder = calloc(1, sizeof *recorder);
        if (!recorder) {
            file_fail(ENOMEM);
            return NULL;
        }
        recorder->taken = true;
        recorder->next = recorders;
        while (!atomic_compare_exchange_weak(&recorders, &recorder->next, recorder)) {
        }
    }
    recorder->thread = own_recorder ? own_recorder->thread : thread_count++;
    pthread_setspecific(thread_end, recorder);
    return own_recorder = recorder;
}

/* Until `put_down`. A signal handler that finds the thread's recorder in use goes on with another. */
static inline struct recorder *pick_up(void)
{
    struct recorder *recorder = own_recorder;
    if (!recorder || recorder->busy) {
        struct shield shield = shield_raise();
        recorder = take_recorder();
        shield_lower(shield);
    }
    if (recorder)
        recorder->busy = true;
    atomic_signal_fence(memory_order_seq_cst);
    return recorder;
}

static inline void put_down(struct recorder *recorder)
{
    atomic_signal_fence(memory_order_seq_cst);
    if (!recorder)
        return;
    recorder->busy = false;
    if (recorder != own_recorder)
        recorder->taken = false;
}

/* NULL once recording has failed. */
static inline struct recorder *pick_up_with_tail(void)
{
    struct recorder *recorder = file_writer() ? pick_up() : NULL;
    if (!recorder || recorder->tail)
        return recorder;
    struct shield shield = shield_raise();
    struct writer *writer = file_writer();
    if (writer && !(recorder->tail = tail_create(writer)))
        file_fail(errno);
    shield_lower(shield);
    if (recorder->tail)
        return recorder;
    put_down(recorder);
    return NULL;
}

void record_start(void)
{
    pthread_key_create(&thread_end, release_recorder);
}

/* The tails are the parent's, and other threads may have been in the middle of using them: leave them all. So
 * may this one, if a signal handler has forked. */
uint64_t record_forked(void)
{
    for (struct recorder *recorder = recorders, *next; recorder; recorder = next) {
        if (own_recorder && recorder->thread == own_recorder->thread &&
            (recorder == own_recorder || recorder->busy) && recorder->tail)
            tail_disown(recorder->tail);
        next = recorder->next;
        recorder->next = inherited;
        inherited = recorder;
    }
    recorders = own_recorder = NULL;
    pthread_setspecific(thread_end, NULL);
    crew_forked();
    thread_count = 0;
    training = false;
    return first_order = next_order;
}

struct op_stamp record_position(void)
{
    return (struct op_stamp){next_order, steps_done};
}

static struct op *new_op(void)
{
    struct shield shield = shield_raise();
    struct op *op = calloc(1, sizeof *op);
    if (op && (op->operands.bytes = malloc(FIRST_BUFFER_BYTES)))
        op->operands.capacity = FIRST_BUFFER_BYTES;
    if (op && (op->texts.bytes = malloc(FIRST_BUFFER_BYTES)))
        op->texts.capacity = FIRST_BUFFER_BYTES;
    shield_lower(shield);
    return op;
}

static struct op *begin(enum keeping keeping)
{
    if (!probe_recording() || !marks_admit())
        return NULL;
    int saved_errno = errno;
    struct recorder *recorder = pick_up();
    struct op *op = recorder ? recorder->spare_ops : NULL;
    if (op) {
        recorder->spare_ops = op->next;
        recorder->spare_count--;
    } else if (!(op = new_op())) {
        file_fail(ENOMEM);
    } else if (recorder && recorder->made_count < MAX_OWN_SPARE_OPS) {
        recorder->made_count++;
    }
    put_down(recorder);
    if (op) {
        op->operands.size = op->operands.count = op->texts.size = op->child_count = 0;
        op->in_call = false;
        op->step = steps_done;
        op->keeping = keeping;
        if (settings.capture && keeping == KEEP_ALL)
            capture_begin(op);
    }
    errno = saved_errno;
    return op;
}

struct op *op_begin(void)
{
    return settings.selective && probe_idle() ? NULL : begin(KEEP_ALL);
}

struct op *op_begin_summary(void)
{
    return selection_now() == KEEP_NOTHING ? NULL : begin(KEEP_ALL);
}

struct op *op_begin_counting(void)
{
    return begin(selection_now());
}

void record_release(struct op *op)
{
    if (op->rows)
        rows_release(op);
    if (op->candidate)
        capture_forget(op);
    struct recorder *recorder = own_recorder ? pick_up() : NULL;
    if (recorder && recorder->spare_count < MAX_SPARE_OPS + recorder->made_count) {
        op->next = recorder->spare_ops;
        recorder->spare_ops = op;
        recorder->spare_count++;
    } else {
        free(op->operands.bytes);
        free(op->texts.bytes);
        free(op);
    }
    put_down(recorder);
}

static void add_operand(struct op *op, struct operand_fields *operand, bool sketched)
{
    int saved_errno = errno;
    struct recorder *recorder = sketched ? pick_up() : NULL;
    if (recorder)
        operand->sketch = sketch_cached(&recorder->sketches, operand->tensor, operand->digest);
    if (op->candidate)
        capture_operand(op, operand, true);
    if (!operand_buffer_add(&op->operands, operand))
        file_fail(ENOMEM);
    put_down(recorder);
    errno = saved_errno;
}

void op_add_tensor(struct op *op, const char *name, const struct tensor_view *tensor, struct place place,
                   unsigned flags)
{
    static const struct tensor_view shapeless = {.dtype = DTYPE_UNKNOWN};
    if (!op_wants(op, flags))
        return;
    if (tensor->ndim < 0 || tensor->ndim > TENSOR_MAX_DIMS) {
        tensor = &shapeless;
        flags |= OPERAND_UNCOVERED;
    }
    struct operand_fields operand = {name, ROLE_TENSOR, flags, tensor, place.storage, place.offset};
    bool hashed = !(flags & OPERAND_NO_DIGEST);
    if (hashed)
        operand.digest = crew_digest(tensor);
    add_operand(op, &operand, hashed && settings.sketch);
    op_add_rows(op, tensor, flags);
}

void op_add_hashed_tensor(struct op *op, const char *name, const struct tensor_view *tensor,
                          struct place place, unsigned flags, struct digest digest)
{
    struct operand_fields operand = {name, ROLE_TENSOR, flags, tensor, place.storage, place.offset, digest};
    if (op_wants(op, flags))
        add_operand(op, &operand, settings.sketch);
}

void op_add_argument(struct op *op, const char *name, enum dtype dtype, const void *values, int64_t count)
{
    if (!op_wants(op, 0))
        return;
    const struct tensor_view view = {values, dtype, count < 0 ? 0 : 1, &count};
    struct operand_fields operand = {name, ROLE_ARGUMENT, 0, &view};
    operand.digest = digest_bytes(values, dtype_size(dtype) * (size_t)(count < 0 ? 1 : count));
    add_operand(op, &operand, false);
}

void op_add_generator(struct op *op, uint64_t key, uint64_t seed, uint64_t position, unsigned flags)
{
    static const struct tensor_view view = {.dtype = DTYPE_UINT64};
    struct operand_fields operand = {"generator", ROLE_GENERATOR, flags, &view, key, 0, {position, seed}};
    if (op_wants(op, 0))
        add_operand(op, &operand, false);
}

struct op_stamp record_stamp(const struct op *op)
{
    /* The file comes first: a process that has none when it forks or ends is taken to have run no op. So does
     * the tail: a reader allows for one unwritten op in each. */
    struct recorder *recorder = pick_up_with_tail();
    uint32_t thread = recorder ? recorder->thread : 0;
    put_down(recorder);
    return (struct op_stamp){next_order++, op->step, thread};
}

void record_write(struct op *op, const struct op_info *info, struct op_stamp stamp)
{
    struct writer *writer = file_writer();
    struct recorder *recorder = pick_up_with_tail();
    if (!recorder)
        return;
    struct child children[OP_MAX_CHILDREN];
    struct op_info whole = *info;
    children_list(op, children);
    whole.children = children;
    whole.child_count = op->child_count;
    bool written = stamp.order >= first_order && inflows_write(recorder->tail) &&
                   (!op->rows || rows_write(op, recorder->tail, stamp.order)) &&
                   tail_add_op(recorder->tail, &whole, stamp, &op->operands);
    if (!written && stamp.order >= first_order)
        file_fail(errno);
    put_down(recorder);
    if (op->candidate)
        capture_end(op, info, stamp);
    if (settings.selective)
        selection_check_size(writer, stamp.step);
    if (info->phase > PHASE_FORWARD && !training && !atomic_exchange(&training, true))
        writer_set_progress(writer, steps_done + UINT64_C(1));
}

void record_flush_inflows(void)
{
    struct recorder *recorder = pick_up_with_tail();
    if (recorder && !inflows_write(recorder->tail))
        file_fail(errno);
    put_down(recorder);
}

static bool is_selected(const struct op *op, const struct op_info *info)
{
    return (op->keeping == KEEP_ALL || op->operands.count > 0) && probe_wants_op(info->name, info->site);
}

void op_end(struct op *op, const struct op_info *info)
{
    if (!op)
        return;
    int saved_errno = errno;
    info = info && probe_recording() && (!settings.selective || is_selected(op, info)) ? info : NULL;
    op_leave(op);
    if (op->work) {
        device_end(op, info);
    } else {
        if (info)
            record_write(op, info, record_stamp(op));
        record_release(op);
    }
    errno = saved_errno;
}

void op_discard(struct op *op)
{
    op_end(op, NULL);
}

uint64_t probe_op_count(void)
{
    return record_position().order;
}

void probe_step_done(void)
{
    int saved_errno = errno;
    struct writer *writer = probe_recording() && marks_admit() ? file_writer() : NULL;
    if (writer) {
        uint32_t done = ++steps_done;
        training = true;
        writer_set_progress(writer, done + UINT64_C(1));
        if (done == settings.steps) {
            /* Its counts are notes, which stop with recording. */
            audit_finish();
            recording = false;
            file_mark_ending(ENDING_STEPS, 0);
        }
        selection_stepped(done);
        for (const struct probe *const *probe = probes; settings.selective && *probe; probe++)
            if ((*probe)->stepped)
                (*probe)->stepped();
    }
    errno = saved_errno;
}
