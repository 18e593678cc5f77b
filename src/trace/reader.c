/* Reads a trace directory. */
#include "trace/attempts.h"
#include "trace/ceilings.h"
#include "trace/decode.h"
#include "trace/format.h"
#include "trace/named_regions.h"
#include "trace/names.h"
#include "trace/wrappers.h"
#include "util/hash.h"
#include "util/text.h"

#include <errno.h>
#include <limits.h>
#include <string.h>

static int bounded(long long number)
{
    return number < 0 || number > INT_MAX / 2 ? 0 : (int)number;
}

static void index_rows(struct trace *trace, const struct trace_file *file)
{
    for (size_t i = 0; i < file->rows.count; i++) {
        struct row_hashes *rows = &file->rows.items[i];
        size_t index = process_op_index(file, rows->order);
        const struct traced_op *op = index < file->ops.count ? &file->ops.items[index] : NULL;
        const struct operand *operand = op && op->order == rows->order && rows->operand < op->operand_count
                                            ? &op->operands[rows->operand]
                                            : NULL;
        if (operand && rows->count > 0 && operand->form->count % rows->count == 0)
            *map_slot(&trace->rows, (uintptr_t)operand) = rows;
    }
}

static bool read_stored(struct trace *trace, struct trace_file *file, const struct stored_file *stored,
                        const char *path, struct read_meter *meter, struct error *error)
{
    struct file_header header = {0};
    size_t size = stored->size < sizeof header ? stored->size : sizeof header;
    if (!stored_read(stored, &header, size, 0))
        return FAIL(error, "cannot read %s: %s", path, strerror(errno));
    enum file_verdict verdict = header_decode(&header, size, &file->state);
    if (verdict == FILE_FOREIGN)
        return FAIL(error, "%s was not written by ndbisect", path);
    if (verdict == FILE_NEWER)
        return FAIL(error,
                    "%s has trace format %u, and this ndbisect reads up to format %d: upgrade ndbisect", path,
                    file->state.version, TRACE_VERSION);
    if (verdict != FILE_GOOD) {
        file->damage = "is truncated or damaged in its header";
        return true;
    }
    decode_blocks(trace, file, stored, meter);
    if (!file->damage && name_is_launch(file->name) != (file->state.role == FILE_LAUNCH))
        file->damage = "has been renamed, or is damaged in its header";
    return !trace->refusal || FAIL(error, "%s %s", path, trace->refusal);
}

static bool read_file(struct trace *trace, const char *name, struct read_meter *meter, struct error *error)
{
    struct trace_file file = {.name = arena_format(&trace->arena, "%s", name)};
    const char *path = arena_format(&trace->arena, "%s/%s", trace->path, name);
    struct stored_file stored;
    if (!stored_open(path, 0, &stored, error))
        return false;
    bool good = read_stored(trace, &file, &stored, path, meter, error);
    stored_close(&stored);
    if (!good) {
        trace_file_free(&file);
        return false;
    }
    notes_index(&trace->arena, &file);
    file.rank = bounded(file_number(&file, "process.rank", 0));
    file.world_size = bounded(file_number(&file, "process.world_size", 0));
    if (name_is_launch(name)) {
        LIST_ADD(trace->launches, file);
    } else {
        for (size_t i = 0; i < file.ops.count; i++)
            file.region_count += op_is_region(&file.ops.items[i]);
        trace->region_count += file.region_count;
        trace->op_count += file.ops.count - file.region_count;
        index_rows(trace, &file);
        LIST_ADD(trace->processes, file);
    }
    return true;
}

static int by_rank_and_start(const void *left, const void *right)
{
    const struct trace_file *a = left, *b = right;
    if (a->rank != b->rank)
        return COMPARE(a->rank, b->rank);
    const char *keys[] = {"process.started", "process.pid"};
    for (size_t i = 0; i < sizeof keys / sizeof *keys; i++) {
        long long first = file_number(a, keys[i], 0), second = file_number(b, keys[i], 0);
        if (first != second)
            return COMPARE(first, second);
    }
    return strverscmp(a->name, b->name);
}

void trace_sort_processes(struct trace *trace)
{
    LIST_SORT(trace->processes, by_rank_and_start);
}

const struct wrapper *wrapper_in(const char *directory)
{
    char path[PATH_MAX];
    for (size_t i = 0; i < COUNT_OF(wrappers); i++) {
        snprintf(path, sizeof path, "%s/" WRAPPER_FILE_PREFIX "%s", directory, wrappers[i].name);
        if (stored_exists(path))
            return &wrappers[i];
    }
    return NULL;
}

/* Where only the framework knew a process's rank, the workers that it spawned could not. */
static void inherit_ranks(struct trace *trace)
{
    struct map ranked = {0};
    for (size_t i = 0; i < trace->processes.count; i++) {
        struct trace_file *process = &trace->processes.items[i];
        if (file_note(process, "process.rank"))
            *map_slot(&ranked, process_key(process, file_number(process, "process.pid", 0))) = process;
    }
    for (size_t i = 0; i < trace->processes.count; i++) {
        struct trace_file *process = &trace->processes.items[i];
        const struct trace_file *ancestor = NULL;
        char *list =
            file_note(process, "process.rank") ? NULL : (char *)file_note(process, "process.ancestors");
        for (long long pid; list && !ancestor && (pid = strtoll(list, &list, 10)) > 0;)
            ancestor = map_get(&ranked, process_key(process, pid));
        if (ancestor)
            process->rank = ancestor->rank;
    }
    map_free(&ranked);
}

void trace_file_free(struct trace_file *file)
{
    free(file->notes.items);
    free(file->ops.items);
    free(file->inflows.items);
    free(file->marks.items);
    free(file->rows.items);
    free(file->rounds.items);
}

static uint64_t job_key(const struct trace_file *file)
{
    return hash_bytes(0, file->name, strcspn(file->name, "-"));
}

/* With the library exported to a whole shell session, every `ls` leaves a launch of its own. */
static void drop_idle_launches(struct trace *trace)
{
    struct map jobs = {0};
    for (size_t i = 0; i < trace->processes.count; i++)
        map_increment(&jobs, job_key(&trace->processes.items[i]));
    size_t kept = 0;
    for (size_t i = 0; i < trace->launches.count; i++) {
        struct trace_file *launch = &trace->launches.items[i];
        bool wanted = trace->processes.count == 0 || launch->state.progress > 0 || launch->state.failure ||
                      launch->damage || map_get(&jobs, job_key(launch));
        if (wanted)
            trace->launches.items[kept++] = *launch;
        else
            trace_file_free(launch);
    }
    trace->launches.count = kept;
    map_free(&jobs);
}

static bool relate_files(struct trace *trace, struct error *error)
{
    inherit_ranks(trace);
    trace_sort_processes(trace);
    drop_idle_launches(trace);
    if (!files_within_ceilings(trace, error) || !attempts_find(trace, error))
        return false;
    trace->wrapper = wrapper_in(trace->path);
    trace->regions = named_regions_find(trace);
    return regions_within_ceilings(trace, error);
}

static uint64_t total_size(struct trace *trace, const struct stored_listing *listing)
{
    uint64_t total = 0;
    for (size_t i = 0; i < listing->names.count; i++) {
        struct stored_file file;
        struct error ignored;
        if (stored_open(arena_format(&trace->arena, "%s/%s", trace->path, listing->names.items[i]), 0, &file,
                        &ignored)) {
            total += file.size;
            stored_close(&file);
        }
    }
    return total;
}

static struct trace *read_trace(const char *path, struct pool *pool, enum read_depth depth,
                                const struct read_progress *progress, struct error *error)
{
    struct trace *trace = allocate(1, sizeof *trace);
    trace->pool = pool;
    trace->depth = depth;
    trace->path = arena_format(&trace->arena, "%s", path);
    struct stored_listing listing;
    bool good = stored_list(path, &trace->arena, &listing, error);
    struct read_meter meter = {progress, .total = progress ? total_size(trace, &listing) : 0,
                               .packed_size = listing.packed_size};
    /* Launches first: in a job that still runs, the ops of a region are on file before its end is. */
    for (int launches = 1; launches >= (depth == READ_LAUNCHES); launches--)
        for (size_t i = 0; i < listing.names.count && good; i++)
            if (name_is_launch(listing.names.items[i]) == launches)
                good = read_file(trace, listing.names.items[i], &meter, error);
    free(listing.names.items);
    if (good && relate_files(trace, error))
        return trace;
    trace_free(trace);
    return NULL;
}

struct trace *trace_read(const char *path, struct pool *pool, const struct read_progress *progress,
                         struct error *error)
{
    return read_trace(path, pool, READ_ALL, progress, error);
}

struct trace *trace_read_part(const char *path, struct pool *pool, enum read_depth depth, struct error *error)
{
    return read_trace(path, pool, depth, NULL, error);
}

static bool notes_a_build(const struct trace_file *process)
{
    for (size_t i = 0; i < process->notes.count; i++)
        if (starts_with(process->notes.items[i].key, "build."))
            return true;
    return false;
}

struct trace *trace_read_sites(const char *launch_path, struct pool *pool)
{
    struct trace *trace = allocate(1, sizeof *trace);
    const char *launch = basename(launch_path);
    trace->pool = pool;
    trace->path = arena_format(&trace->arena, "%.*s", (int)(launch - launch_path), launch_path);
    struct stored_listing listing;
    struct error ignored;
    struct read_meter meter = {0};
    stored_list(trace->path, &trace->arena, &listing, &ignored);
    for (size_t i = 0; i < listing.names.count; i++) {
        const char *name = listing.names.items[i];
        trace->depth = READ_NOTES;
        if (name_is_under_launch(name, launch) && read_file(trace, name, &meter, &ignored) &&
            notes_a_build(&trace->processes.items[trace->processes.count - 1])) {
            trace->depth = READ_SITES;
            read_file(trace, name, &meter, &ignored);
        }
    }
    free(listing.names.items);
    return trace;
}

void trace_free(struct trace *trace)
{
    if (!trace)
        return;
    for (size_t i = 0; i < trace->launches.count; i++)
        trace_file_free(&trace->launches.items[i]);
    for (size_t i = 0; i < trace->processes.count; i++)
        trace_file_free(&trace->processes.items[i]);
    for (size_t i = 0; i < trace->aside.count; i++)
        trace_file_free(&trace->aside.items[i]);
    free(trace->aside.items);
    free(trace->attempts.items);
    named_regions_free(trace->regions);
    free(trace->launches.items);
    free(trace->processes.items);
    free(trace->native_sites.items);
    map_free(&trace->seen_sites);
    map_free(&trace->rows);
    arena_free(&trace->arena);
    free(trace);
}
