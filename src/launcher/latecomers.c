/* Ranks that have not begun to train when the others have made their --steps. Collectives would have held the
 * others back, so these work on their own, or never train at all. */
#include "job/identity.h"
#include "launcher/running.h"
#include "report/terminal.h"
#include "trace/extent.h"
#include "trace/trace.h"

#include <math.h>

/* In seconds. */
static const double between_looks = 0.25, before_telling = 2, for_a_first_step = 2, for_an_unseen_rank = 10,
                    for_a_first_op = 60;

enum {
    NO_RANK = -1
};

struct roll {
    struct map recording, settled; /* by rank; those that train are settled */
    struct extent extent;
    int world_size;
    size_t count; /* of `recording` */
};

static uint64_t key_of(int rank)
{
    return hash_mix(1, (uint64_t)rank);
}

static bool is_absent(const struct roll *roll, int rank)
{
    return extent_has_rank(&roll->extent, rank) && !map_get(&roll->recording, key_of(rank));
}

static int rank_of_process(pid_t pid)
{
    char path[64], *entry = NULL;
    snprintf(path, sizeof path, "/proc/%d/environ", (int)pid);
    FILE *file = fopen(path, "re");
    if (!file)
        return NO_RANK;
    struct arena arena = {0};
    LIST(char *) environment = {0};
    for (size_t size = 0; getdelim(&entry, &size, '\0', file) > 0;)
        LIST_ADD(environment, arena_format(&arena, "%s", entry));
    LIST_ADD(environment, NULL);
    int rank, world_size;
    bool known = identity_rank_in(environment.items, &rank, &world_size);
    free(environment.items);
    free(entry);
    arena_free(&arena);
    fclose(file);
    return known ? rank : NO_RANK;
}

/* One that runs under this launcher, and has recorded nothing. */
static int find_starting(const struct running *running, const struct roll *roll)
{
    int own, world_size, found = NO_RANK;
    /* Helpers inherit the launcher's rank, which under `srun torchrun` is that of a host. */
    if (!identity_rank(&own, &world_size))
        own = NO_RANK;
    struct pids family = descendants_list(&running->bystanders);
    for (size_t i = 0; i < family.count && found == NO_RANK; i++) {
        int rank = rank_of_process(family.items[i]);
        found = rank != NO_RANK && rank != own && is_absent(roll, rank) ? rank : NO_RANK;
    }
    free(family.items);
    return found;
}

/* One of which there is no sign: it may be yet to start, or on another host. */
static int find_unseen(const struct roll *roll)
{
    int rank, world_size;
    if (identity_rank(&rank, &world_size))
        return NO_RANK;
    for (rank = 0; rank < roll->world_size; rank++)
        if (is_absent(roll, rank))
            return rank;
    return NO_RANK;
}

/* Returns a rank that records, and has yet to train. */
static int call_roll(const struct trace *trace, struct roll *roll)
{
    const struct trace_file *first = trace->processes.items, *end = first + trace->processes.count;
    for (const struct trace_file *process = first; process < end; process++) {
        roll->count += !map_increment(&roll->recording, key_of(process->rank));
        roll->world_size = process->world_size > roll->world_size ? process->world_size : roll->world_size;
        if (process->state.progress > 0)
            map_increment(&roll->settled, key_of(process->rank));
    }
    for (const struct trace_file *process = first; process < end; process++)
        if (process->state.ending == ENDING_NONE && !map_get(&roll->settled, key_of(process->rank)))
            return process->rank;
    return NO_RANK;
}

/* A rank that never trains must not keep the job running, so each kind is awaited only for a while after the
 * last rank began to record. */
static int find_awaited(const struct running *running, struct latecomers *late, const struct trace *trace)
{
    struct roll roll = {0};
    struct error ignored;
    extent_from_environment(&roll.extent, &ignored);
    int rank = call_roll(trace, &roll);
    double now = launcher_clock();
    if (roll.count > late->ranks)
        late->last_news = now;
    late->ranks = roll.count;
    double waited = now - late->last_news, first_took = late->arrived - late->started;
    if (waited > fmax(for_a_first_step, fmin(first_took, for_a_first_op)))
        rank = NO_RANK;
    if (rank == NO_RANK && waited <= for_an_unseen_rank)
        rank = find_unseen(&roll);
    if (rank == NO_RANK && waited <= fmax(for_a_first_op, first_took))
        rank = find_starting(running, &roll);
    map_free(&roll.recording);
    map_free(&roll.settled);
    return rank;
}

bool latecomers_awaited(const struct running *running, struct latecomers *late)
{
    double now = launcher_clock();
    if (now < late->next_look)
        return true;
    struct pool pool = {0};
    struct error ignored;
    struct trace *trace = trace_read_part(running->request->directory, &pool, READ_NOTES, &ignored);
    int rank = trace && trace->processes.count ? find_awaited(running, late, trace) : NO_RANK;
    trace_free(trace);
    pool_free(&pool);
    if (rank != NO_RANK && !late->told && !running->request->progress &&
        now - late->arrived > before_telling) {
        print_message("waiting for rank %d, which has not begun to train; the others have made their steps",
                      rank);
        late->told = true;
    }
    late->next_look = rank == NO_RANK ? 0 : launcher_clock() + between_looks;
    return rank != NO_RANK;
}
