#include "trace/coverage.h"

#include "trace/attempts.h"
#include "trace/describe.h"
#include "trace/families.h"
#include "trace/marks.h"
#include "trace/names.h"
#include "trace/wrappers.h"
#include "util/hash.h"
#include "util/words.h"

struct audit {
    const struct trace *trace;
    struct arena *arena;
    struct coverage *coverage;
    bool far_enough; /* it finished the steps that matter, so how it ended does not */
    struct families families;
    struct map told;
};

static void keep_problem(struct audit *audit, const char *problem)
{
    if (!map_increment(&audit->told, hash_text(0, problem)))
        LIST_ADD(audit->coverage->problems, problem);
}

static void add_cutoff(struct audit *audit, const char *problem)
{
    audit->coverage->cut_off |= !audit->far_enough;
    if (!audit->far_enough)
        keep_problem(audit, problem);
}

__attribute__((format(printf, 2, 3))) static void add_problem(struct audit *audit, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    keep_problem(audit, arena_vformat(audit->arena, format, arguments));
    va_end(arguments);
    audit->coverage->flawed = true;
}

bool op_uncovered(const struct traced_op *op)
{
    for (uint32_t i = 0; i < op->operand_count; i++)
        if (op->operands[i].form->flags & OPERAND_UNCOVERED)
            return true;
    return false;
}

/* Returns false if nothing more is known of the file. */
static bool audit_file(struct audit *audit, const struct trace_file *file)
{
    if (file->damage)
        add_problem(audit, "the file %s %s", file->name, file->damage);
    if (file->state.failure)
        add_problem(audit, "recording stopped early: %s", strerror(file->state.failure));
    if (file->state.unfamiliar)
        add_problem(audit, "a later ndbisect wrote values that this one does not know: upgrade ndbisect");
    return file->state.version != 0;
}

/* Returns whether its command ended well. */
static bool audit_launch(struct audit *audit, const struct trace_file *launch)
{
    if (!audit_file(audit, launch))
        return false;
    const char *unobserved = file_note(launch, "launch.unobserved");
    if (unobserved && audit->trace->op_count == 0)
        add_problem(audit, "%s", unobserved);
    const struct family *family = family_of(&audit->families, launch);
    uint64_t present = family->processes.count + family->aside;
    if (present < launch->state.progress)
        add_problem(audit, "the files of %s are missing",
                    words_count(audit->arena, launch->state.progress - present, "process"));
    /* What a command does once it has made its steps is not recorded, and how it ends then is a matter of
     * timing. */
    if (ended_well(&launch->state) || family->made_its_steps)
        return true;
    if (file_note(launch, "launch.failure"))
        add_cutoff(audit, file_note(launch, "launch.failure"));
    else
        add_cutoff(audit, arena_format(audit->arena, "the command %s",
                                       describe_ending(audit->arena, &launch->state)));
    return false;
}

static void audit_process(struct audit *audit, const struct trace_file *process, bool commands_ended_well)
{
    const struct family *family = family_of(&audit->families, process);
    const struct trace_file *launch = family->launch;
    if (!launch)
        add_problem(audit, "the file that says how the command ended is missing");
    if (!audit_file(audit, process))
        return;
    for (size_t i = 0; i < process->notes.count; i++) {
        const struct trace_note *note = &process->notes.items[i];
        uint32_t *full_step = &audit->coverage->full_step;
        if (strcmp(note->key, NOTE_FULL) == 0) {
            uint32_t step = (uint32_t)strtoul(note->value, NULL, 10);
            *full_step = step < *full_step ? step : *full_step;
        } else if (strncmp(note->key, "failed.", strlen("failed.")) == 0 &&
                   strcmp(note->key, NOTE_PAUSED) != 0 && strcmp(note->key, NOTE_PARTIAL) != 0)
            add_problem(audit, "the %s probe was off: %s", note->key + strlen("failed."), note->value);
    }
    if (process->state.ending == ENDING_BY_JOB && process->state.pending)
        add_cutoff(audit,
                   arena_format(audit->arena,
                                "process %lld (rank %d) was ended before a GPU had finished its last ops",
                                file_number(process, "process.pid", 0), process->rank));
    if (ended_well(&process->state) || !commands_ended_well)
        return;
    /* At --steps the launcher ends whatever is left, in no gentle way. */
    if (!launch || process->state.progress > 0 || !family->made_its_steps)
        add_cutoff(audit, arena_format(audit->arena, "process %lld (rank %d) %s",
                                       file_number(process, "process.pid", 0), process->rank,
                                       describe_ending(audit->arena, &process->state)));
}

/* Whether one launcher, which was no rank itself, ended the job at --steps or --against. */
static bool was_stopped_as_one(const struct trace *trace)
{
    const struct trace_file *launch = trace->launches.items;
    return trace->launches.count == 1 && launch->state.ending == ENDING_STEPS &&
           !strstr(launch->name, "-" RANK_SLOT);
}

static void audit_ranks(struct audit *audit)
{
    const struct trace *trace = audit->trace;
    int world_size = 0, first_missing = extent_next_rank(&audit->coverage->extent, 0);
    for (size_t i = 0; i < trace->processes.count; i++) {
        const struct trace_file *process = &trace->processes.items[i];
        world_size = process->world_size > world_size ? process->world_size : world_size;
        audit->coverage->ranks += i == 0 || process->rank != process[-1].rank;
        if (process->rank == first_missing)
            first_missing = extent_next_rank(&audit->coverage->extent, first_missing + 1);
    }
    if (first_missing >= world_size)
        return;
    add_problem(audit, "rank %d is missing: the trace holds %d of %d ranks", first_missing,
                audit->coverage->ranks, world_size);
    if (was_stopped_as_one(trace))
        add_problem(audit,
                    "ndbisect stopped the job before that rank recorded anything here: start the ranks "
                    "together, or let the job run to its end; from another host, bring its files");
    else if (!trace->wrapper)
        add_problem(audit, "its host may have recorded elsewhere, or not at all: " WRAPPER_UNKNOWN);
    if (trace->wrapper)
        add_problem(audit, "the job ran %s, which %s", trace->wrapper->name, trace->wrapper->advice);
}

/* Launches on several hosts need not know that they are one job, but two jobs would each have a rank 0. */
static void audit_jobs(struct audit *audit)
{
    const struct trace *trace = audit->trace;
    for (size_t i = 1; i < trace->processes.count; i++) {
        const struct trace_file *process = &trace->processes.items[i];
        if (process->rank == process[-1].rank &&
            file_note(process, "process.rank") == file_note(process - 1, "process.rank") &&
            !names_share_job(process->name, process[-1].name))
            add_problem(audit, "the directory mixes the files of several runs");
    }
}

static void count_gaps(const struct trace_file *process, struct map *indexes, struct coverage *coverage)
{
    for (const struct traced_op *op = process->ops.items; op && op < process->ops.items + process->ops.count;
         op++) {
        if (!op_uncovered(op))
            continue;
        void **number = map_slot(indexes, hash_pointer(hash_pointer(0, op->info->name), op->info->gap));
        if (!*number) {
            LIST_ADD(coverage->gaps, (struct gap){op->info->name, op->info->gap});
            *number = (void *)coverage->gaps.count;
        }
        coverage->gaps.items[(uintptr_t)*number - 1].count++;
        coverage->uncovered++;
    }
}

static const char *explain_emptiness(const struct extent *extent, uint32_t steps)
{
    if (extent->first_step + extent->every - 1 > 0 && steps == 0)
        return "a step ends with an optimizer's update, or with a call of ndbisect_step";
    if (steps > 0 && (extent->first_step >= steps || extent->every > steps))
        return "it ended before the first step to record";
    if (extent_filters_ops(extent))
        return "`ndbisect show --ops` lists the names of ops and layers, in a trace without filters";
    if (extent->texts[EXTENT_RANKS])
        return "a process has the rank that RANK or the like gives it, or else 0";
    return extent->detail == DETAIL_STEP ? "that digests only a framework's batch, loss and weights, and the "
                                           "arrays given to ndbisect_record"
                                         : "no op that a probe sees ran in those steps";
}

void coverage_measure(const struct trace *trace, struct arena *arena, struct coverage *coverage)
{
    coverage_measure_steps(trace, 0, arena, coverage);
}

void coverage_measure_steps(const struct trace *trace, uint32_t steps, struct arena *arena,
                            struct coverage *coverage)
{
    uint32_t finished = trace_finished_steps(trace);
    struct audit audit = {trace, arena, coverage, steps > 0 && finished >= steps, families_find(trace)};
    struct map gap_indexes = {0};
    bool commands_ended_well = true;
    *coverage = (struct coverage){.finished = finished, .full_step = UINT32_MAX};
    const char *confusion = trace_extent(trace, &coverage->extent);
    if (confusion)
        add_problem(&audit, "%s", confusion);
    for (size_t i = 0; i < trace->launches.count; i++)
        commands_ended_well &= audit_launch(&audit, &trace->launches.items[i]);
    for (size_t i = 0; i < trace->processes.count; i++) {
        const struct trace_file *process = &trace->processes.items[i];
        audit_process(&audit, process, commands_ended_well);
        count_gaps(process, &gap_indexes, coverage);
        if (process_steps(process) > coverage->steps)
            coverage->steps = process_steps(process);
    }
    map_free(&gap_indexes);
    audit_ranks(&audit);
    audit_jobs(&audit);
    if (coverage->full_step != UINT32_MAX && (steps == 0 || steps > coverage->full_step))
        add_problem(&audit, "the trace reached its --max-size in step %u", coverage->full_step);
    if (trace->op_count == 0 && extent_is_partial(&coverage->extent))
        add_problem(&audit, "nothing was recorded with %s, in a run of %s: %s",
                    describe_extent_options(arena, &coverage->extent),
                    words_count(arena, coverage->steps, "step"),
                    explain_emptiness(&coverage->extent, coverage->steps));
    if (trace_note(trace, NOTE_PAUSED))
        add_problem(&audit, trace->op_count ? "the trace was paused, and covers only its named regions"
                                            : "the trace was paused, and no op ran in a named region");
    else if (trace->op_count == 0 && trace->region)
        add_problem(&audit, "no op was recorded in the region");
    if (attempts_successor(trace))
        add_cutoff(&audit,
                   arena_format(
                       arena, "attempt %zu went on from another state, such as a checkpoint, and is left out",
                       attempts_successor(trace)));
    if (trace->op_count == 0 && trace->wrapper)
        add_problem(&audit, WRAPPER_NO_OPS, trace->wrapper->name, trace->wrapper->advice);
    if (trace->op_count == 0 && trace->region_count > 0)
        add_problem(&audit, "OpenMP regions ran, but no call that is hashed: pass their results to "
                            "ndbisect_record, from ndbisect.h, and trace again");
    if (trace->op_count == 0 && coverage->problems.count == 0)
        add_problem(&audit,
                    "no ops were recorded: no probe found a framework or a numeric library at work "
                    "(`ndbisect doctor -- COMMAND` shows what attaches; trace a container from inside)");
    families_free(&audit.families);
    map_free(&audit.told);
}

void coverage_free(struct coverage *coverage)
{
    free(coverage->gaps.items);
    free(coverage->problems.items);
}
