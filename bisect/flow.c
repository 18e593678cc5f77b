/* Replays each process's reads and writes, to find which writes every read can see. */
#include "bisect/run.h"
#include "util/hash.h"

enum {
    /* A buffer filled row by row would otherwise cost time in the square of its rows. */
    MOST_LIVE_WRITES = 1024,
    /* A storage of host calls may be a whole heap, and what is forgotten there is found by its order. */
    MOST_LIVE_HOST_WRITES = 32
};

struct storage {
    LIST(struct source) writes;
    bool forgetful;
    struct source trained; /* the latest write, if it holds a weight that is being trained */
};

/* A forked child looks up in its parent's memory what it has not touched itself. */
struct memory {
    struct map storages;
    const struct memory *parent;
    bool has_pending;
    struct source blind; /* the last kernel that may have written anywhere */
};

struct fork {
    size_t parent, child; /* indexes of processes */
    uint64_t order;
};

struct replay {
    struct run *run;
    struct arena *arena;
    LIST(struct fork) forks; /* by parent, then order */
};

static struct storage *find_storage(struct memory *memory, const struct operand *operand)
{
    uint64_t key = hash_mix(operand->form->role, operand->storage);
    void **slot = map_slot(&memory->storages, key);
    if (*slot)
        return *slot;
    struct storage *storage = *slot = allocate(1, sizeof *storage);
    const struct storage *inherited = NULL;
    for (const struct memory *older = memory->parent; older && !inherited; older = older->parent)
        inherited = map_get(&older->storages, key);
    for (size_t i = 0; inherited && i < inherited->writes.count; i++)
        LIST_ADD(storage->writes, inherited->writes.items[i]);
    return storage;
}

static bool sees(const struct operand *read, const struct operand *written)
{
    /* A generator that was seeded since its last draw owes nothing to it. */
    if (read->form->role == ROLE_GENERATOR)
        return digest_equal(read->digest, written->digest);
    return operands_same_view(read, written) || operands_overlap(read, written);
}

/* Whether later writes of the list have filled all of the read that the first one reaches. */
static bool hidden(const struct operand *read, const struct source *writes, size_t count)
{
    int64_t from =
        operand_low(read) > operand_low(writes->written) ? operand_low(read) : operand_low(writes->written);
    int64_t to = operand_high(read) < operand_high(writes->written) ? operand_high(read)
                                                                    : operand_high(writes->written);
    for (size_t i = 1; i < count && from < to; i++) {
        const struct operand *later = writes[i].written;
        if (operands_same_view(later, read))
            return true;
        if (later->form->dense && operand_low(later) <= from && operand_high(later) > from)
            from = operand_high(later);
        else if (later->form->dense && operand_high(later) >= to && operand_low(later) < to)
            to = operand_low(later);
    }
    return count > 1 && from >= to;
}

static bool may_have_changed(const struct source *blind, const struct source *last,
                             const struct operand *read)
{
    return !last || (last->event < blind->event && !(operand_hashed(read) && operand_hashed(last->written) &&
                                                     operands_coincide(read, last->written) &&
                                                     digest_equal(read->digest, last->written->digest)));
}

static void connect_read(struct replay *replay, struct memory *memory, struct event *event,
                         const struct operand *read)
{
    struct storage *storage = find_storage(memory, read);
    /* A new allocation that no op has filled, at an address where another lay before. */
    if (read->form->flags & OPERAND_FRESH) {
        storage->writes.count = 0;
        storage->forgetful = false;
        storage->trained.event = NULL;
    }
    struct source seen[MOST_LIVE_WRITES + 1];
    size_t count = 0, first = 0;
    for (size_t i = 0; i < storage->writes.count; i++)
        if (sees(read, storage->writes.items[i].written))
            seen[count++] = storage->writes.items[i];
    while (first < count && hidden(read, seen + first, count - first))
        first++;
    if (memory->blind.event && event_on_gpu(event) && read->form->role == ROLE_TENSOR &&
        may_have_changed(&memory->blind, count ? &seen[count - 1] : NULL, read))
        seen[count++] = memory->blind;
    struct use *use = event_use(event, read);
    use->source_count = (uint32_t)(count - first);
    use->forgetful = storage->forgetful && !(count > 0 && operand_covers(seen[count - 1].written, read));
    use->sources = arena_copy(replay->arena, seen + first, use->source_count * sizeof *seen);
    if (read->form->flags & OPERAND_SHAPE_ONLY)
        return;
    FOR_SOURCES (source, use) {
        if (source->event->depth >= event->depth)
            event->depth = source->event->depth + 1;
        event->on_gradients |= source->event->on_gradients && source->event->step == event->step &&
                               read->form->role == ROLE_TENSOR &&
                               source->event->info->phase != PHASE_OPTIMIZER &&
                               !(source_use(source)->fate & FATE_TRAINED);
        /* A rank's shard of a weight is a plain tensor, known by its part in the next step. */
        if (source->event->info->phase == PHASE_OPTIMIZER && event->info->phase == PHASE_FORWARD &&
            event->info->kind != OP_EXPORT && !storage->trained.event && source->written->form->count > 1 &&
            read->form->role == ROLE_TENSOR) {
            source_use(source)->fate |= FATE_TRAINED;
            storage->trained = *source;
        }
    }
    FOR_SOURCES (source, use)
        source_use(source)->fate |=
            FATE_READ |
            (event->info->kind == OP_EXPORT && read->form->count > 1 && !event_on_gpu(event) ? FATE_SHARED
                                                                                             : 0);
}

static void mark_trained(struct storage *storage, struct source write)
{
    const struct source *last = &storage->trained;
    bool is_update = write.written->form->flags & OPERAND_WEIGHT &&
                     (write.event->on_gradients || op_has_fact(write.event->info, FACT_REPLAYABLE));
    if (event_passive(write.event) || (!last->event && !is_update))
        return;
    /* Without steps, there is no telling a half-done update from a whole one. */
    if (last->event && last->event->step == write.event->step &&
        write.event->info->phase == PHASE_OPTIMIZER && last->event->info->phase == PHASE_OPTIMIZER &&
        operand_covers(write.written, last->written))
        source_use(last)->fate &= ~(unsigned)FATE_TRAINED;
    source_use(&write)->fate |= FATE_TRAINED;
    storage->trained = write;
}

static bool carries_on(const struct source *earlier, const struct source *later)
{
    if (later->event->info->phase == PHASE_BACKWARD || earlier->event->info->phase == PHASE_BACKWARD ||
        !operands_same_view(earlier->written, later->written))
        return false;
    return source_use(earlier)->fate & FATE_PERSISTS ||
           (earlier->event->step < later->event->step && !(earlier->written->form->flags & OPERAND_FRESH));
}

static void connect_write(struct storage *storage, struct event *event, const struct operand *written)
{
    const struct source write = {event, written, written};
    if (written->form->flags & OPERAND_FRESH) {
        storage->writes.count = 0;
        storage->trained.event = NULL;
    }
    size_t kept = 0, most = event_is_host_call(event) ? MOST_LIVE_HOST_WRITES : MOST_LIVE_WRITES;
    for (size_t i = 0; i < storage->writes.count; i++) {
        const struct source *earlier = &storage->writes.items[i];
        source_use(&write)->fate |= source_use(earlier)->fate & FATE_SHARED;
        if (carries_on(earlier, &write))
            source_use(&write)->fate |= FATE_PERSISTS;
        if (operand_covers(written, earlier->written))
            source_use(earlier)->fate |= FATE_OVERWRITTEN;
        else if (i > 0 || storage->writes.count < most)
            storage->writes.items[kept++] = *earlier;
        else
            storage->forgetful = true;
    }
    storage->writes.count = kept;
    LIST_ADD(storage->writes, write);
    mark_trained(storage, write);
}

/* A collective may deliver its output by a copy from a buffer of its own, which no op was seen to write. */
static void connect_delivery(struct replay *replay, const struct storage *storage, struct event *event,
                             const struct operand *written)
{
    const struct source *pending = NULL;
    for (size_t i = 0; i < storage->writes.count; i++)
        if (storage->writes.items[i].written->form->flags & OPERAND_PENDING &&
            operands_overlap(storage->writes.items[i].written, written))
            pending = &storage->writes.items[i];
    FOR_OPERANDS (operand, event) {
        struct use *use = event_use(event, operand);
        if (pending && !operand_written(operand) && operand->form->role == ROLE_TENSOR &&
            operand_hashed(operand) && digest_equal(operand->digest, written->digest) &&
            (use->source_count == 0 || last_writer(use) < pending->event)) {
            use->sources = arena_copy(replay->arena, pending, sizeof *pending);
            use->source_count = 1;
            source_use(pending)->fate |= FATE_READ;
        }
    }
}

static bool left_unchanged(const struct event *event, const struct operand *written)
{
    for (const struct operand *read = event->op->operands; read < written; read++)
        if (!operand_written(read) && read->storage == written->storage && operands_same_view(read, written))
            return operand_hashed(read) && operand_hashed(written) &&
                   digest_equal(read->digest, written->digest);
    return false;
}

static void connect_event(struct replay *replay, struct memory *memory, struct event *event)
{
    FOR_OPERANDS (operand, event)
        if (operand->storage && !operand_written(operand))
            connect_read(replay, memory, event, operand);
    FOR_OPERANDS (operand, event) {
        if (!operand_written(operand))
            continue;
        if (!operand->storage) {
            if (operand->form->flags & OPERAND_UNCOVERED && op_is_native(event->op))
                memory->blind = (struct source){event, operand, operand};
            continue;
        }
        if (operand->form->flags & OPERAND_INFERRED && left_unchanged(event, operand)) {
            event_use(event, operand)->fate = FATE_UNCHANGED | FATE_OVERWRITTEN;
            continue;
        }
        struct storage *storage = find_storage(memory, operand);
        if (!(operand->form->flags & OPERAND_FRESH) && event->info->kind == OP_COMPUTE && memory->has_pending)
            connect_delivery(replay, storage, event, operand);
        connect_write(storage, event, operand);
        memory->has_pending |= operand->form->flags & OPERAND_PENDING;
    }
}

static void free_memory(struct memory *memory)
{
    for (size_t i = 0; i <= memory->storages.capacity; i++) {
        struct storage *storage =
            i < memory->storages.capacity ? memory->storages.entries[i].value : memory->storages.zero_value;
        if (storage)
            free(storage->writes.items);
        free(storage);
    }
    map_free(&memory->storages);
}

/* Children are replayed at the point where they were forked, so that no copy of the parent's memory is
 * needed. */
static void replay_process(struct replay *replay, size_t process, const struct memory *parent)
{
    struct memory memory = {.parent = parent};
    const size_t *starts = replay->run->process_starts;
    size_t next_fork = 0;
    while (next_fork < replay->forks.count && replay->forks.items[next_fork].parent != process)
        next_fork++;
    for (size_t i = starts[process];; i++) {
        struct event *event = i < starts[process + 1] ? &replay->run->events[i] : NULL;
        for (; next_fork < replay->forks.count; next_fork++) {
            const struct fork *fork = &replay->forks.items[next_fork];
            if (fork->parent != process || (event && fork->order > event->op->order))
                break;
            replay_process(replay, fork->child, &memory);
        }
        if (!event)
            break;
        connect_event(replay, &memory, event);
    }
    free_memory(&memory);
}

static int by_parent_and_order(const void *left, const void *right)
{
    const struct fork *a = left, *b = right;
    return a->parent != b->parent ? COMPARE(a->parent, b->parent) : COMPARE(a->order, b->order);
}

void flow_connect(struct run *run, struct arena *arena)
{
    struct replay replay = {run, arena};
    const struct trace_file *processes = run->trace->processes.items;
    size_t count = run->trace->processes.count;
    bool *forked = allocate(count, sizeof *forked);
    struct map earlier = {0};
    /* A parent comes before its child in the list, which also rules out cycles. */
    for (size_t i = 0; i < count; i++) {
        const char *name = file_note(&processes[i], "process.forked_from");
        const struct trace_file *parent = name ? map_get(&earlier, hash_text(0, name)) : NULL;
        forked[i] = parent != NULL;
        if (parent)
            LIST_ADD(replay.forks,
                     (struct fork){(size_t)(parent - processes), i,
                                   (uint64_t)file_number(&processes[i], "process.first_order", 0)});
        *map_slot(&earlier, hash_text(0, processes[i].name)) = (void *)&processes[i];
    }
    LIST_SORT(replay.forks, by_parent_and_order);
    for (size_t i = 0; i < count; i++)
        if (!forked[i])
            replay_process(&replay, i, NULL);
    map_free(&earlier);
    free(replay.forks.items);
    free(forked);
}
