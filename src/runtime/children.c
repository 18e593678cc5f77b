/* Notes the library calls and kernels that run inside an op. */
#include "runtime/record.h"
#include "util/shield.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

enum {
    MOST_CLAIMANTS = 4
};

static _Thread_local struct op *entered;
static _Thread_local int call_depth;
static bool (*_Atomic claimants[MOST_CLAIMANTS])(void);
static _Atomic bool deferring;

size_t texts_add(struct texts *texts, const char *text)
{
    if (!text)
        return 0;
    size_t size = strlen(text) + 1;
    if (texts->capacity - texts->size < size) {
        int saved_errno = errno;
        size_t capacity = 2 * (texts->size + size);
        struct shield shield = shield_raise();
        char *bytes = realloc(texts->bytes, capacity);
        if (bytes)
            *texts = (struct texts){bytes, texts->size, capacity};
        else
            file_fail(ENOMEM);
        shield_lower(shield);
        errno = saved_errno;
        if (!bytes)
            return 0;
    }
    memcpy(texts->bytes + texts->size, text, size);
    texts->size += size;
    return texts->size - size + 1;
}

const char *texts_get(const struct texts *texts, size_t position)
{
    return position ? texts->bytes + position - 1 : NULL;
}

struct op *children_entered_op(void)
{
    return entered;
}

void children_list(const struct op *op, struct child *children)
{
    for (int i = 0; i < op->child_count; i++) {
        const struct kept_child *kept = &op->children[i];
        children[i] = (struct child){texts_get(&op->texts, kept->name), texts_get(&op->texts, kept->settings),
                                     kept->kind};
    }
}

void op_enter(struct op *op)
{
    if (!op || op == entered)
        return;
    if (op->work)
        device_flush(op);
    op->next = entered;
    entered = op;
}

void op_leave(struct op *op)
{
    struct op **link = &entered;
    while (*link && *link != op)
        link = &(*link)->next;
    if (*link)
        *link = op->next;
}

void device_claim_work(bool (*claims)(void))
{
    for (int i = 0; i < MOST_CLAIMANTS; i++) {
        bool (*present)(void) = NULL;
        if (atomic_compare_exchange_strong(&claimants[i], &present, claims) || present == claims)
            return;
    }
}

bool op_enclosed(void)
{
    if (entered || !claimants[0])
        return entered != NULL;
    int saved_errno = errno;
    bool claimed = false;
    for (int i = 0; i < MOST_CLAIMANTS && claimants[i] && !claimed; i++)
        claimed = claimants[i]();
    errno = saved_errno;
    return claimed;
}

void collectives_defer(void)
{
    deferring = true;
}

bool collectives_are_deferred(void)
{
    return deferring;
}

static bool same_text(const struct op *op, size_t position, const char *text)
{
    return position && text ? strcmp(texts_get(&op->texts, position), text) == 0 : !position && !text;
}

/* A call goes with its kernels. */
static void drop_task(struct op *op, uint64_t task)
{
    int kept = 0;
    bool dropping = false;
    for (int i = 0; i < op->child_count; i++) {
        if (op->children[i].kind != CHILD_CALL_KERNEL)
            dropping = op->children[i].task == task;
        if (!dropping)
            op->children[kept++] = op->children[i];
    }
    op->child_count = kept;
}

/* A loop over one kernel is one child. */
static void add_child(struct op *op, struct child child, uint64_t task)
{
    if (task)
        drop_task(op, task);
    const struct kept_child *last = op->child_count ? &op->children[op->child_count - 1] : NULL;
    if (op->child_count == OP_MAX_CHILDREN ||
        (last && last->kind == child.kind && last->task == task && same_text(op, last->name, child.name) &&
         same_text(op, last->settings, child.settings)))
        return;
    op->children[op->child_count++] =
        (struct kept_child){texts_add(&op->texts, child.name ? child.name : "?"),
                            texts_add(&op->texts, child.settings), child.kind, task};
}

void op_copy_children(struct op *to, const struct op *from)
{
    for (int i = 0; to && from && i < from->child_count; i++) {
        const struct kept_child *kept = &from->children[i];
        add_child(to,
                  (struct child){texts_get(&from->texts, kept->name), texts_get(&from->texts, kept->settings),
                                 to->in_call && kept->kind == CHILD_KERNEL ? CHILD_CALL_KERNEL : kept->kind},
                  0);
    }
}

void op_note_kernel(const char *symbol, const char *settings_text)
{
    if (entered)
        add_child(entered,
                  (struct child){symbol, settings_text, entered->in_call ? CHILD_CALL_KERNEL : CHILD_KERNEL},
                  0);
}

void op_note_call(struct op *op, const char *name)
{
    add_child(op, (struct child){name, NULL, CHILD_CALL}, 0);
}

struct call call_begin(void)
{
    bool outermost = call_depth++ == 0;
    return (struct call){outermost && !op_enclosed() ? op_begin() : NULL, outermost};
}

bool call_inside(void)
{
    return call_depth > 0 || op_enclosed();
}

int call_nest(int levels)
{
    return call_depth += levels;
}

struct call call_begin_setup(void)
{
    struct call call = call_begin();
    op_enter(call.op);
    return call;
}

void call_run(struct call *call, const char *name, const char *settings_text, uint64_t task)
{
    op_enter(call->op);
    if (!call->outermost || !entered)
        return;
    add_child(entered, (struct child){name, settings_text, CHILD_CALL}, task);
    entered->in_call = true;
}

void call_end(struct call *call, const struct op_info *info)
{
    call_depth--;
    if (call->outermost && entered)
        entered->in_call = false;
    if (!call->op || !info) {
        op_discard(call->op);
        return;
    }
    struct op_info placed = *info;
    if (!placed.site)
        placed.site = call_site_here(false);
    op_end(call->op, &placed);
}
