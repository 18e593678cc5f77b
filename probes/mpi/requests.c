/* Follows requests from their start to the call that completes them. */
#include "probes/mpi/exchange.h"
#include "runtime/handles.h"

#include <errno.h>
#include <stdlib.h>

enum {
    NONE = -1,
    FEW_REQUESTS = 16
};

/* X(name, and the positions of: the number of requests, the requests, a flag that says whether any completed,
 * the number that did, their indexes, the statuses) */
#define COMPLETIONS(X)                    \
    X(Wait, NONE, 0, NONE, NONE, NONE, 1) \
    X(Test, NONE, 0, 1, NONE, NONE, 2)    \
    X(Waitall, 0, 1, NONE, NONE, NONE, 2) \
    X(Testall, 0, 1, 2, NONE, NONE, 3)    \
    X(Waitany, 0, 1, NONE, NONE, 2, 3)    \
    X(Testany, 0, 1, 3, NONE, 2, 4)       \
    X(Waitsome, 0, 1, NONE, 2, 3, 4)      \
    X(Testsome, 0, 1, NONE, 2, 3, 4)      \
    X(Request_get_status, NONE, NONE, 1, NONE, NONE, 2)

enum {
#define X(name, ...) COMPLETION_##name,
    COMPLETIONS(X)
#undef X
};

static const struct completion {
    int count, requests, flag, done, indexes, statuses;
} completions[] = {
#define X(name, ...) {__VA_ARGS__},
    COMPLETIONS(X)
#undef X
};

/* A request is out of the table while a call has it, as another thread may be given its handle before that
 * call returns. */
struct held {
    struct exchange *exchange;
    mpi_handle request;
};

static struct handles requests;

static struct exchange *find(const struct mpi *mpi, mpi_handle request)
{
    struct exchange **slot = handle_find(&requests, handle_key(mpi, request));
    return slot ? *slot : NULL;
}

static struct exchange *take(const struct mpi *mpi, mpi_handle request)
{
    struct exchange *exchange = find(mpi, request);
    if (exchange)
        handle_forget(&requests, handle_key(mpi, request));
    return exchange;
}

static void destroy(struct exchange *exchange)
{
    exchange_release(exchange);
    free(exchange);
}

static void put(struct exchange *exchange, mpi_handle request)
{
    struct exchange **slot = handle_keep(&requests, handle_key(exchange->mpi, request), sizeof *slot);
    if (slot) {
        *slot = exchange;
    } else {
        probe_failed("mpi", "there is no memory to follow a request");
        destroy(exchange);
    }
}

void request_track(struct exchange *exchange, mpi_handle request)
{
    /* Collectives that are complete at once may all be given one handle. */
    struct exchange *earlier = take(exchange->mpi, request), *kept = malloc(sizeof *kept);
    if (earlier) {
        exchange_end(earlier, NULL);
        destroy(earlier);
    }
    if (!kept) {
        probe_failed("mpi", "there is no memory to follow a request");
        exchange_release(exchange);
        return;
    }
    *kept = *exchange;
    if (kept->persistent)
        buffer_retain(&kept->input, kept->mpi);
    buffer_retain(&kept->output, kept->mpi);
    put(kept, request);
}

static mpi_handle request_at(const struct mpi *mpi, const struct invocation *call, int position, int index)
{
    return position == NONE ? handle_from_word(mpi, call->words[0])
                            : handle_at(mpi, (const void *)call->words[position], (size_t)index);
}

static void finish_completed(const struct mpi *mpi, const struct invocation *call, struct held *held,
                             int count)
{
    const struct completion *how = &completions[call->binding->hook->variant];
    const uintptr_t *words = call->words;
    if (how->flag != NONE && !*(const int *)words[how->flag])
        return;
    int done = how->done != NONE ? *(const int *)words[how->done] : how->indexes != NONE ? 1 : count;
    for (int i = 0; i < done; i++) {
        int index = how->indexes != NONE ? ((const int *)words[how->indexes])[i] : i;
        struct exchange *exchange = index >= 0 && index < count ? held[index].exchange : NULL;
        uintptr_t statuses = words[how->statuses];
        if (exchange)
            exchange_end(exchange,
                         statuses ? (const char *)statuses + (size_t)i * mpi->abi->status_size : NULL);
    }
}

static int complete_held(const struct mpi *mpi, struct invocation *call, struct held *held,
                         struct status *statuses, int count)
{
    const struct completion *how = &completions[call->binding->hook->variant];
    for (int i = 0; i < count; i++) {
        held[i].request = request_at(mpi, call, how->requests, i);
        held[i].exchange = take(mpi, held[i].request);
    }
    status_ensure(mpi, &call->words[how->statuses], statuses);
    int result = invoke(call), saved_errno = errno;
    if (result == MPI_OK)
        finish_completed(mpi, call, held, count);
    for (int i = 0; i < count; i++) {
        struct exchange *exchange = held[i].exchange;
        if (exchange && request_at(mpi, call, how->requests, i) != held[i].request)
            exchange_abandon(exchange, "a request that ended in an error");
        if (exchange && (exchange->op || exchange->persistent))
            put(exchange, held[i].request);
        else if (exchange)
            destroy(exchange);
    }
    errno = saved_errno;
    return result;
}

static int complete(WORD_PARAMETERS)
{
    struct invocation call = THIS_INVOCATION;
    const struct completion *how = &completions[call.binding->hook->variant];
    const struct mpi *mpi = mpi_of(call.binding);
    int count = how->count == NONE ? 1 : (int)call.words[how->count];
    bool any = false;
    for (int i = 0; mpi && (how->requests == NONE || call.words[how->requests]) && i < count && !any; i++)
        any = find(mpi, request_at(mpi, &call, how->requests, i)) != NULL;
    if (!any)
        return invoke(&call);
    if (count <= FEW_REQUESTS) {
        struct held held[FEW_REQUESTS];
        struct status statuses[FEW_REQUESTS];
        return complete_held(mpi, &call, held, statuses, count);
    }
    struct held *held = malloc((size_t)count * (sizeof *held + sizeof(struct status)));
    if (!held)
        probe_failed("mpi", "there is no memory to follow a request");
    int result =
        held ? complete_held(mpi, &call, held, (struct status *)(held + count), count) : invoke(&call);
    free(held);
    return result;
}

/* A request was valid when it was made, and one that works in place may change its input from here on. */
static int start(WORD_PARAMETERS)
{
    const struct invocation call = THIS_INVOCATION;
    const struct mpi *mpi = mpi_of(call.binding);
    int position = (int)call.binding->hook->variant, count = position ? (int)w0 : 1, saved_errno = errno;
    for (int i = 0; mpi && call.words[position] && i < count; i++) {
        struct exchange *exchange = find(mpi, request_at(mpi, &call, position, i));
        if (!exchange || !exchange->persistent || exchange->op || !mpi_for_program(&call))
            continue;
        exchange_begin(exchange);
        if (exchange->kind == EXCHANGE_SEND)
            exchange_end(exchange, NULL);
    }
    errno = saved_errno;
    return invoke(&call);
}

static int cancel(WORD_PARAMETERS)
{
    const struct invocation call = THIS_INVOCATION;
    const struct mpi *mpi = mpi_of(call.binding);
    struct exchange *exchange = mpi && w0 ? find(mpi, request_at(mpi, &call, 0, 0)) : NULL;
    if (exchange)
        exchange->cancelled = true;
    return invoke(&call);
}

static int free_request(WORD_PARAMETERS)
{
    const struct invocation call = THIS_INVOCATION;
    const struct mpi *mpi = mpi_of(call.binding);
    struct exchange *exchange = mpi && w0 ? take(mpi, request_at(mpi, &call, 0, 0)) : NULL;
    int saved_errno = errno;
    if (exchange && !exchange->cancelled)
        exchange_abandon(exchange, "a request that was freed before it completed");
    if (exchange)
        destroy(exchange);
    errno = saved_errno;
    return invoke(&call);
}

#define X(name, ...) HOOK_MPI(name, complete, COMPLETION_##name);
COMPLETIONS(X)
#undef X
HOOK_MPI(Start, start, 0);
HOOK_MPI(Startall, start, 1);
HOOK_MPI(Cancel, cancel, 0);
HOOK_MPI(Request_free, free_request, 0);
