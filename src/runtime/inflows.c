/* Keeps inflows until an op is written, so that they alone never make a file. */
#include "runtime/runtime.h"

#include <errno.h>
#include <stdio.h>
#include <sys/mman.h>

enum {
    MAX_INFLOWS = 8192,
    MAX_LETTERS = 128,
    LETTER_TEXT = 256
};

static struct {
    atomic_bool ready;
    struct inflow inflow;
} queue[MAX_INFLOWS];
static atomic_size_t queued, written;
static atomic_bool has_written;

/* A pool's workers may record no op, and so have no file. What they draw from entropy is passed to the
 * process that forked them, through memory that they share. */
static struct mailbox {
    atomic_size_t count;
    _Atomic uint64_t order; /* where the parent is */
    _Atomic uint32_t step, marks;
    struct letter {
        atomic_bool ready;
        struct inflow inflow;
        struct call_site site;
        char call[LETTER_TEXT], file[LETTER_TEXT], function[LETTER_TEXT];
    } letters[MAX_LETTERS];
} * _Atomic inbox, *outbox;
static atomic_size_t letters_read;

void inflows_forking(void)
{
    if (inbox)
        inbox->marks = probe_mark_count();
    if (inbox || (outbox && !has_written))
        return;
    int saved_errno = errno;
    struct mailbox *none = NULL, *made = mmap(NULL, sizeof *made, PROT_READ | PROT_WRITE,
                                              MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    if (made != MAP_FAILED) {
        made->order = record_position().order;
        made->step = record_position().step;
        made->marks = probe_mark_count();
        if (!atomic_compare_exchange_strong(&inbox, &none, made))
            munmap(made, sizeof *made);
    }
    errno = saved_errno;
}

void inflows_forked(void)
{
    outbox = inbox ? inbox : outbox;
    inbox = NULL;
    letters_read = 0;
    has_written = false;
    /* Another thread may have been filling one in. */
    while (written < queued && queued <= MAX_INFLOWS && !queue[queued - 1].ready)
        queued--;
}

/* The mailbox lies at the same address in both processes. */
static void post(const struct inflow *inflow)
{
    const struct frame *frame = NULL;
    for (int i = 0; inflow->site && i < inflow->site->frame_count && !frame; i++)
        frame = inflow->site->frames[i].user ? &inflow->site->frames[i] : NULL;
    size_t index = frame ? outbox->count++ : MAX_LETTERS;
    if (index >= MAX_LETTERS)
        return;
    struct letter *letter = &outbox->letters[index];
    snprintf(letter->call, LETTER_TEXT, "%s", inflow->call);
    snprintf(letter->file, LETTER_TEXT, "%s", frame->file);
    snprintf(letter->function, LETTER_TEXT, "%s", frame->function ? frame->function : "");
    letter->site =
        (struct call_site){.frame_count = 1, .frames = {{letter->file, letter->function, frame->line, true}}};
    letter->inflow =
        (struct inflow){inflow->kind,  inflow->flags | INFLOW_IN_CHILD, letter->call,        NULL,
                        &letter->site, .order = outbox->order,          .step = outbox->step};
    letter->inflow.marks = outbox->marks;
    letter->ready = true;
}

static _Thread_local bool muted;

void probe_mute_inflows(bool mute)
{
    muted = mute;
}

void probe_inflow(const struct inflow *inflow)
{
    size_t index = probe_recording() && !muted ? queued++ : MAX_INFLOWS;
    if (index >= MAX_INFLOWS)
        return;
    struct op_stamp position = record_position();
    queue[index].inflow = *inflow;
    queue[index].inflow.order = position.order;
    queue[index].inflow.step = position.step;
    queue[index].inflow.marks = probe_mark_count();
    queue[index].ready = true;
    if (outbox && !has_written && (inflow->kind == INFLOW_DRAW || inflow->kind == INFLOW_ENTROPY))
        post(inflow);
}

bool inflows_await_op(void)
{
    for (size_t i = written; i < MAX_INFLOWS && queue[i].ready; i++) {
        const struct call_site *site = queue[i].inflow.site;
        if (has_written || (site && site->frame_count > 0))
            return true;
    }
    return false;
}

static bool read_letters(struct mailbox *box, struct tail *tail)
{
    struct op_stamp position = record_position();
    atomic_store_explicit(&box->order, position.order, memory_order_relaxed);
    atomic_store_explicit(&box->step, position.step, memory_order_relaxed);
    for (size_t next; (next = letters_read) < MAX_LETTERS && box->letters[next].ready;)
        if (atomic_compare_exchange_strong(&letters_read, &next, next + 1) &&
            !tail_add_inflow(tail, &box->letters[next].inflow))
            return false;
    return true;
}

bool inflows_write(struct tail *tail)
{
    if (!has_written)
        has_written = true;
    for (size_t next; (next = written) < MAX_INFLOWS && queue[next].ready;)
        if (atomic_compare_exchange_strong(&written, &next, next + 1) &&
            !tail_add_inflow(tail, &queue[next].inflow))
            return false;
    return !inbox || read_letters(inbox, tail);
}
