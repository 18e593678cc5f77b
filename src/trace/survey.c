/* Deals the files of some traces to threads, and adds up what they find. */
#include "trace/coverage.h"
#include "trace/surveyed.h"
#include "util/hash.h"

#include <limits.h>
#include <pthread.h>
#include <sched.h>
#include <stdio.h>

enum {
    MOST_THREADS = 16,
    MEMORY_PER_RECORD_BYTE = 6
};

struct task {
    struct survey *survey;
    size_t process;
    uint64_t lane; /* the same for a process and its counterpart */
    bool helper;
};

struct crew {
    pthread_mutex_t lock; /* for all that follows, and for the surveys' sections and traces */
    LIST(struct task) tasks;
    size_t next, done;
    const struct read_progress *progress;
    struct error *error;
    bool failed;
};

uint64_t trace_weight(const struct trace *trace)
{
    return trace->record_bytes * MEMORY_PER_RECORD_BYTE;
}

bool survey_open(const struct trace *trace, size_t process, struct stored_file *stored, struct error *error)
{
    char path[PATH_MAX];
    snprintf(path, sizeof path, "%s/%s", trace->path, trace->processes.items[process].name);
    return stored_open(path, 0, stored, error);
}

static void add_tasks(struct crew *crew, struct survey *survey)
{
    const struct trace_file *processes = survey->trace->processes.items;
    struct map trainers = {0}, roles = {0};
    for (size_t i = 0; i < survey->trace->processes.count; i++)
        if (processes[i].state.progress > 0)
            map_increment(&trainers, (uint64_t)processes[i].rank);
    for (size_t i = 0; i < survey->trace->processes.count; i++) {
        bool trains = processes[i].state.progress > 0;
        uint64_t kind = hash_mix((uint64_t)processes[i].rank, trains);
        struct task task = {survey, i, hash_mix(kind, map_increment(&roles, kind)),
                            !trains && map_get(&trainers, (uint64_t)processes[i].rank)};
        /* Nothing is known of a file without a good header. */
        if (processes[i].state.version != 0)
            LIST_ADD(crew->tasks, task);
    }
    map_free(&trainers);
    map_free(&roles);
}

static const char *keep_text(struct trace *trace, const char *text)
{
    return text ? arena_format(&trace->arena, "%s", text) : NULL;
}

static void add_summary(const struct task *task, const struct file_summary *summary)
{
    struct survey *survey = task->survey;
    struct process_summary *own = &survey->processes[task->process];
    *own = (struct process_summary){
        .lane = task->lane, .order_count = summary->order_count, .plain = true, .helper = task->helper};
    traffic_join(&survey->traffic, &summary->traffic);
    for (size_t i = 0; i < survey->sectioning.count; i++) {
        const struct section *part = &summary->sections[i];
        struct section *all = &survey->sections[i];
        uint64_t hash =
            part->ops ? hash_mix(hash_mix(task->lane, part->fingerprint), summary->exports[i].all) : 0;
        if (part->ops > part->extra_ops)
            all->shared_fingerprint +=
                hash_mix(hash_mix(task->lane, part->shared_fingerprint), summary->exports[i].shared);
        all->extra_ops += part->extra_ops;
        all->idle_extra_ops += task->helper ? 0 : part->idle_extra_ops;
        all->passive_extra_ops += part->passive_extra_ops;
        all->fingerprint += hash;
        own->fingerprint += hash;
        own->ops += part->ops;
        own->hashed += part->hashed;
        own->plain &= !part->uncovered && !part->notable;
        all->rounds_fingerprint += part->rounds_fingerprint;
        own->bytes += part->bytes;
        range_widen(&own->positions, part->positions);
        range_widen(&all->positions, part->positions);
        all->bytes += part->bytes;
        all->ops += part->ops;
        all->hashed += part->hashed;
        all->helper_hashed += task->helper ? part->hashed : 0;
        all->uncovered += part->uncovered;
        all->parts |= part->parts;
        all->new_mode |= part->new_mode;
        all->notable |= part->notable;
    }
    struct trace_file *file = &survey->trace->processes.items[task->process];
    file->damage = keep_text(survey->trace, summary->file.damage);
    file->ops_lost = summary->file.ops_lost;
    file->state.unfamiliar |= summary->file.state.unfamiliar;
    file->first_order = survey->files[task->process].first_order;
    file->last_step = summary->last_step;
    file->ops_left_out = summary->op_total;
    survey->trace->op_count += summary->op_total - summary->region_total;
    survey->trace->region_count += summary->region_total;
    survey->trace->has_sketches |= summary->has_sketches;
    survey->trains |= summary->trains;
    survey->has_framework |= summary->has_framework;
    if (!survey->gap_op) {
        survey->gap_op = keep_text(survey->trace, summary->gap_op);
        survey->gap_reason = keep_text(survey->trace, summary->gap_reason);
    }
}

static void *work(void *context)
{
    struct crew *crew = context;
    pthread_mutex_lock(&crew->lock);
    while (crew->next < crew->tasks.count && !crew->failed) {
        const struct task *task = &crew->tasks.items[crew->next++];
        struct stored_file stored;
        crew->failed = !survey_open(task->survey->trace, task->process, &stored, crew->error);
        if (crew->failed)
            break;
        if (crew->progress)
            crew->progress->report(crew->progress->context, crew->done, crew->tasks.count);
        pthread_mutex_unlock(&crew->lock);
        struct file_summary summary;
        survey_file(task->survey, task->process, &stored, &summary);
        stored_close(&stored);
        pthread_mutex_lock(&crew->lock);
        add_summary(task, &summary);
        summary_free(&summary);
        crew->done++;
    }
    pthread_mutex_unlock(&crew->lock);
    return NULL;
}

bool surveys_take(struct survey *surveys, size_t count, const struct read_progress *progress,
                  struct error *error)
{
    struct crew crew = {PTHREAD_MUTEX_INITIALIZER, .progress = progress, .error = error};
    for (struct survey *survey = surveys; survey < surveys + count; survey++) {
        struct extent extent;
        trace_extent(survey->trace, &extent);
        survey->of_steps = extent.detail == DETAIL_STEP;
        survey->sections = allocate(survey->sectioning.count, sizeof *survey->sections);
        survey->files = allocate(survey->trace->processes.count, sizeof *survey->files);
        survey->processes = allocate(survey->trace->processes.count, sizeof *survey->processes);
        add_tasks(&crew, survey);
    }
    cpu_set_t cores;
    size_t wanted =
        sched_getaffinity(0, sizeof cores, &cores) == 0 ? (size_t)CPU_COUNT(&cores) : MOST_THREADS;
    pthread_t threads[MOST_THREADS];
    size_t others = 0;
    while (others + 1 < wanted && others + 1 < crew.tasks.count && others + 1 < MOST_THREADS &&
           pthread_create(&threads[others], NULL, work, &crew) == 0)
        others++;
    work(&crew);
    for (size_t i = 0; i < others; i++)
        pthread_join(threads[i], NULL);
    free(crew.tasks.items);
    return !crew.failed;
}

void survey_free(struct survey *survey)
{
    for (size_t i = 0; survey->files && i < survey->trace->processes.count; i++)
        surveyed_file_clear(&survey->files[i]);
    free(survey->files);
    free(survey->processes);
    map_free(&survey->traffic.groups);
    free(survey->sections);
}
