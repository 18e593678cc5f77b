/* Data flow that leaves a process: through a collective, or through a pipe, shared memory or a file. The
 * latter can only be recognised by digest, so it is used for nothing that has a writer in the reader's own
 * memory. */
#include "bisect/run.h"
#include "util/hash.h"

enum {
    /* Smaller tensors are equal by chance too often. */
    LEAST_TELLING_BYTES = 16
};

static bool telling(const struct operand *operand)
{
    return operand->form->role == ROLE_TENSOR && operand_hashed(operand) &&
           operand_bytes(operand) >= LEAST_TELLING_BYTES && (operand->digest.low || operand->digest.high);
}

/* The operand that shows how a read's values arrived from outside; NULL if they did not, or say too little.
 */
static const struct operand *arrival(const struct event *event, const struct operand *operand)
{
    const struct use *use = event_use(event, operand);
    /* A cache holds equal rows for equal tokens. */
    if (event_is_row(event) && event->info->node)
        return NULL;
    if (operand_written(operand) || use->source_count > 1 ||
        (use->source_count == 1 && use->sources->event->info->kind != OP_IMPORT))
        return NULL;
    if (use->source_count == 1 && telling(use->sources->written))
        return use->sources->written;
    return telling(operand) ? operand : NULL;
}

static uint64_t arrival_key(const struct event *event, const struct operand *operand)
{
    uint64_t key = hash_mix((uint64_t)event->process->rank, operand_bytes(operand));
    return hash_mix(hash_mix(key, operand->digest.low), operand->digest.high);
}

struct shipment {
    const struct event *first_reader;
    struct source sender;
};

/* What follows the arrival of a value in the same process may copy it, and is not where it came from. */
static bool may_have_sent(const struct event *writer, const struct event *reader)
{
    return writer->process != reader->process || writer < reader;
}

static void find_senders(const struct run *run, struct map *senders, struct arena *arena)
{
    FOR_EVENTS (event, run) {
        FOR_OPERANDS (operand, event) {
            const struct operand *arrived = arrival(event, operand);
            void **slot = arrived ? map_slot(senders, arrival_key(event, arrived)) : NULL;
            if (slot && !*slot)
                *slot = arena_copy(arena, &(struct shipment){event}, sizeof(struct shipment));
        }
    }
    FOR_EVENTS (event, run) {
        FOR_OPERANDS (operand, event) {
            if (senders->count == 0 || !operand_written(operand) || !telling(operand) || event_passive(event))
                continue;
            struct shipment *shipment = map_get(senders, arrival_key(event, operand));
            if (shipment && !shipment->sender.event && may_have_sent(event, shipment->first_reader))
                shipment->sender = (struct source){event, operand};
        }
    }
}

static void join(struct event *reader, const struct operand *read, struct source source, struct arena *arena)
{
    struct use *use = event_use(reader, read);
    use->sources = arena_copy(arena, &source, sizeof source);
    use->source_count = 1;
    source_use(&source)->fate |= FATE_READ;
}

static void connect_arrivals(struct run *run, struct arena *arena)
{
    struct map senders = {0};
    find_senders(run, &senders, arena);
    FOR_EVENTS (event, run) {
        FOR_OPERANDS (operand, event) {
            const struct operand *arrived = arrival(event, operand);
            const struct shipment *shipment = arrived ? map_get(&senders, arrival_key(event, arrived)) : NULL;
            const struct source *sender = shipment ? &shipment->sender : NULL;
            if (!sender || !sender->event || !may_have_sent(sender->event, event))
                continue;
            join(event, operand, (struct source){sender->event, sender->written, arrived}, arena);
        }
    }
    map_free(&senders);
}

static bool is_small(const struct operand *operand)
{
    return operand->form->role == ROLE_TENSOR && operand_hashed(operand) &&
           operand_bytes(operand) < LEAST_TELLING_BYTES && (operand->digest.low || operand->digest.high);
}

static uint32_t device_of(const struct event *event)
{
    return event->op->place ? event->op->place->device + 1 : 0;
}

/* TensorFlow's copies between devices are no ops. A small value that turns up on one device just after it was
 * written on another is seldom equal by chance. */
static void connect_small_copies(struct run *run, struct arena *arena)
{
    bool on_gpu = false;
    FOR_EVENTS (event, run)
        on_gpu |= device_of(event) > 0;
    if (!on_gpu)
        return;
    struct map latest = {0};
    FOR_EVENTS (event, run) {
        FOR_OPERANDS (operand, event) {
            if (!is_small(operand))
                continue;
            uint64_t key =
                hash_mix(hash_pointer(arrival_key(event, operand), event->process), operand->form->dtype);
            struct source *last = map_get(&latest, key);
            if (operand_written(operand) && !event_passive(event)) {
                if (!last)
                    *map_slot(&latest, key) = last = arena_allocate(arena, 1, sizeof *last);
                *last = (struct source){event, operand};
            } else if (!operand_written(operand) && last && event_use(event, operand)->source_count == 0 &&
                       device_of(last->event) != device_of(event) && event->step - last->event->step <= 1) {
                join(event, operand, (struct source){last->event, last->written, operand}, arena);
            }
        }
    }
    map_free(&latest);
}

static bool reads_and_writes(const struct event *event)
{
    bool reads = false, writes = false;
    FOR_OPERANDS (operand, event)
        if (operand->form->role == ROLE_TENSOR)
            *(operand_written(operand) ? &writes : &reads) = true;
    return reads && writes;
}

static uint64_t route_of(const struct event *event)
{
    FOR_OPERANDS (operand, event)
        if (operand->form->role == ROLE_ARGUMENT && strcmp(operand->form->name, ROUTE_ARGUMENT) == 0)
            return operand->digest.low;
    return 0;
}

/* Ranks call collectives in one order, so the nth of a step is the same on each. A send and a receive have
 * different names, and on no rank both inputs and outputs. */
static void connect_collectives(struct run *run)
{
    struct map counts = {0}, rings = {0}, two_way = {0};
    FOR_EVENTS (event, run)
        if (event->info->kind == OP_COLLECTIVE && reads_and_writes(event))
            map_increment(&two_way, hash_pointer(0, event->info->name));
    FOR_EVENTS (event, run) {
        if (event->info->kind != OP_COLLECTIVE || event->message)
            continue;
        const char *name = event->info->node ? event->info->node : event->info->name;
        uint64_t kind =
            hash_pointer(event->step, map_get(&two_way, hash_pointer(0, event->info->name)) ? name : NULL);
        kind = hash_mix(kind, route_of(event));
        uint64_t caller =
            hash_mix(hash_pointer(hash_pointer(kind, name), event->process), (uint64_t)event->info->replica);
        void **ring = map_slot(&rings, hash_mix(kind, map_increment(&counts, caller)));
        struct event *first = *ring ? *ring : event;
        event->next_peer = first == event ? event : first->next_peer;
        first->next_peer = event;
        *ring = first;
    }
    map_free(&counts);
    map_free(&rings);
    map_free(&two_way);
}

void provenance_connect(struct run *run, struct arena *arena)
{
    connect_arrivals(run, arena);
    connect_small_copies(run, arena);
    connect_collectives(run);
}
