#include "report/jobs.h"
#include "report/listing.h"
#include "report/terminal.h"
#include "trace/describe.h"
#include "trace/kernels.h"
#include "trace/named_regions.h"
#include "util/hash.h"
#include "util/text.h"
#include "util/words.h"

#include <fnmatch.h>
#include <inttypes.h>

enum {
    MOST_OPERANDS_SHOWN = 6,
    MOST_GAPS_SHOWN = 5,
    LONGEST_KERNEL_NAME = 200
};

static bool text_matches(const char *pattern, const char *text)
{
    if (!pattern || !text)
        return !pattern;
    return strpbrk(pattern, "*?") ? fnmatch(pattern, text, 0) == 0 : strstr(text, pattern) != NULL;
}

bool filter_passes(const struct op_filter *filter, const struct trace_file *process,
                   const struct traced_op *op)
{
    return (filter->step < 0 || filter->step == op->step) &&
           (filter->rank < 0 || filter->rank == process->rank) && text_matches(filter->op, op->info->name) &&
           text_matches(filter->layer, op->info->site->layer);
}

/* A framework's wheel brings some fifteen of these, which would bury the rest. JSON has them. */
static bool is_cuda_package(const char *key)
{
    return starts_with(key, "package.nvidia-");
}

const char *listing_notes(struct arena *arena, const struct trace *trace, const char *prefix,
                          const char *joiner)
{
    struct map seen = {0};
    const char *list = NULL;
    for (size_t i = 0; i < trace->processes.count; i++) {
        const struct trace_file *process = &trace->processes.items[i];
        for (size_t j = 0; j < process->notes.count; j++) {
            const struct trace_note *note = &process->notes.items[j];
            if (!starts_with(note->key, prefix) || is_cuda_package(note->key) ||
                map_increment(&seen, hash_pointer(0, note->key)))
                continue;
            const char *value = file_note(process, note->key);
            const char *item =
                joiner ? arena_format(arena, "%s%s%s", note->key + strlen(prefix), joiner, value) : value;
            list = words_join(arena, list, ", ", item);
        }
    }
    map_free(&seen);
    return list;
}

static const char *describe_machine(struct arena *arena, const struct trace *trace)
{
    const char *text = trace_note(trace, "host");
    const char *model = trace_note(trace, "cpu.model"), *count = trace_note(trace, "cpu.count");
    if (model)
        text = words_join(arena, text, ", ", model);
    return count ? words_join(arena, text, ", ",
                              arena_format(arena, "%s core%s", count, strcmp(count, "1") == 0 ? "" : "s"))
                 : text;
}

static const char *describe_modes(struct arena *arena, const struct trace *trace)
{
    struct map seen = {0};
    const char *list = NULL;
    for (size_t i = 0; i < trace->processes.count; i++) {
        const struct trace_file *process = &trace->processes.items[i];
        for (size_t j = 0; j < process->ops.count && seen.count < MOST_GAPS_SHOWN; j++) {
            const char *mode = process->ops.items[j].info->mode;
            if (mode && !map_increment(&seen, hash_pointer(0, mode)))
                list = words_join(arena, list, "; ", mode);
        }
    }
    map_free(&seen);
    return list;
}

const char *listing_gap(struct arena *arena, const struct gap *gap)
{
    return arena_format(arena, "%s of %s%s%s", words_count(arena, gap->count, "call"), gap->op,
                        gap->reason ? ", on " : "", gap->reason ? gap->reason : "");
}

const char *listing_child(struct arena *arena, const struct child *child)
{
    const char *name = describe_child(arena, child);
    return arena_format(arena, "%.*s%s%s%s", LONGEST_KERNEL_NAME, name,
                        strlen(name) > LONGEST_KERNEL_NAME ? "..." : "", child->settings ? "    " : "",
                        child->settings ? child->settings : "");
}

static void print_coverage(struct arena *arena, const struct coverage *coverage)
{
    if (coverage->uncovered == 0)
        print_row(stdout, "coverage", STYLE_PLAIN, "every recorded op was hashed");
    for (size_t i = 0; i < coverage->gaps.count && i < MOST_GAPS_SHOWN; i++)
        print_row(stdout, i ? "" : "unhashed", STYLE_PLAIN, listing_gap(arena, &coverage->gaps.items[i]));
    if (coverage->gaps.count > MOST_GAPS_SHOWN)
        print_row(stdout, "", STYLE_PLAIN,
                  arena_format(arena, "%s in all", words_count(arena, coverage->uncovered, "op")));
}

static void print_summary(struct arena *arena, const struct trace *trace)
{
    struct coverage coverage;
    coverage_measure(trace, arena, &coverage);
    print_text(stdout, STYLE_BOLD,
               arena_format(arena, "%s%s%s: %s and %s, in %s%s", trace->path, trace->region ? ":" : "",
                            trace->region ? trace->region->name : "",
                            words_count(arena, trace->op_count, "op"),
                            words_count(arena, coverage.steps, "step"),
                            words_count(arena, trace->processes.count, "process"),
                            coverage.ranks > 1 ? arena_format(arena, " on %d ranks", coverage.ranks) : ""));
    fputs("\n\n", stdout);
    if (trace->launches.count > 0) {
        print_row(stdout, "command", STYLE_PLAIN, describe_command(arena, &trace->launches.items[0]));
        print_row(stdout, "ending", STYLE_PLAIN,
                  describe_ending(arena, &(trace->whole ? trace->whole : trace)->launches.items[0].state));
    }
    print_attempts(arena, trace);
    print_row(stdout, "commit", STYLE_PLAIN, trace_note(trace, "git.commit"));
    print_row(stdout, "machine", STYLE_PLAIN, describe_machine(arena, trace));
    print_row(stdout, "features", STYLE_PLAIN, trace_note(trace, "cpu.features"));
    print_row(stdout, "gpu", STYLE_PLAIN, trace_note(trace, "gpu.model"));
    print_row(stdout, "audit", STYLE_PLAIN, listing_notes(arena, trace, "audit.", ": "));
    print_row(stdout, "probes", STYLE_PLAIN, listing_notes(arena, trace, "probe.", NULL));
    print_row(stdout, "packages", STYLE_PLAIN, listing_notes(arena, trace, "package.", " "));
    print_row(stdout, "settings", STYLE_PLAIN, listing_notes(arena, trace, "env.", "="));
    print_row(stdout, "modes", STYLE_PLAIN, describe_modes(arena, trace));
    print_row(stdout, "sketches", STYLE_PLAIN, trace->has_sketches ? "recorded" : NULL);
    if (extent_is_partial(&coverage.extent) || coverage.extent.detail != DETAIL_OP)
        print_row(stdout, "recorded", STYLE_PLAIN, describe_extent_options(arena, &coverage.extent));
    listing_print_regions(arena, trace);
    if (trace->op_count > 0)
        print_coverage(arena, &coverage);
    for (size_t i = 0; i < coverage.problems.count; i++)
        print_row(stdout, "problem", STYLE_UNSURE, coverage.problems.items[i]);
    coverage_free(&coverage);
}

static const char *describe_operand(struct arena *arena, const struct operand *operand)
{
    const struct form *form = operand->form;
    const char *value = describe_value(arena, operand);
    uint32_t short_digest = (uint32_t)hash_bytes(0, &operand->digest, sizeof operand->digest);
    if (form->role == ROLE_GENERATOR)
        return arena_format(arena, "generator#%08" PRIx32, short_digest);
    if (form->role == ROLE_ARGUMENT)
        return value ? arena_format(arena, "%s=%s", form->name, value) : form->name;
    const char *shape = describe_shape(arena, form);
    if (!operand_hashed(operand))
        return arena_format(arena, "%s:%s", shape, flag_name(form->flags & OPERAND_NO_DIGEST));
    return value ? arena_format(arena, "%s=%s", shape, value)
                 : arena_format(arena, "%s#%08" PRIx32, shape, short_digest);
}

static const char *describe_operands(struct arena *arena, const struct traced_op *op, bool written)
{
    const char *list = NULL;
    size_t count = 0;
    for (uint32_t i = 0; i < op->operand_count; i++)
        if (operand_written(&op->operands[i]) == written && ++count <= MOST_OPERANDS_SHOWN)
            list = words_join(arena, list, ", ", describe_operand(arena, &op->operands[i]));
    if (count > MOST_OPERANDS_SHOWN)
        list = arena_format(arena, "%s and %zu more", list, count - MOST_OPERANDS_SHOWN);
    return list ? list : "";
}

static void print_op(const struct traced_op *op)
{
    struct arena arena = {0};
    const struct op_info *info = op->info;
    const char *replica = info->replica ? arena_format(&arena, "replica %d", info->replica) : NULL;
    const char *context[] = {describe_location(&arena, info->site),
                             info->site->layer,
                             info->kind != OP_REPLAYED  ? NULL
                             : strstr(info->name, "::") ? "inside"
                                                        : "replayed",
                             info->node,
                             info->kernel,
                             replica,
                             op->place ? arena_format(&arena, "stream %u", op->place->stream) : NULL};
    printf("%4" PRIu32 " %-9s ", op->step, info->phase ? phase_name(info->phase) : "");
    print_text(stdout, STYLE_BOLD, info->name);
    print_text(stdout, STYLE_PLAIN,
               arena_format(&arena, "(%s) -> %s", describe_operands(&arena, op, false),
                            describe_operands(&arena, op, true)));
    for (size_t i = 0; i < COUNT_OF(context); i++)
        if (context[i])
            print_text(stdout, STYLE_DIM, arena_format(&arena, "  %s", context[i]));
    putchar('\n');
    bool own_child = info->child_count == 1 && info->children->name == info->name &&
                     info->children->kind == CHILD_CALL && !info->children->settings;
    for (int i = own_child; i < info->child_count; i++) {
        printf("%*s", info->children[i].kind == CHILD_CALL_KERNEL ? 19 : 17, "");
        print_text(stdout, STYLE_DIM, listing_child(&arena, &info->children[i]));
        putchar('\n');
    }
    arena_free(&arena);
}

void listing_print_text(const struct trace *trace, const struct op_filter *filter)
{
    struct arena arena = {0};
    size_t shown = 0;
    if (!filter)
        print_summary(&arena, trace);
    for (size_t i = 0; filter && i < trace->processes.count; i++) {
        const struct trace_file *process = &trace->processes.items[i];
        size_t shown_before = shown;
        for (size_t j = 0; j < process->ops.count; j++) {
            if (!filter_passes(filter, process, &process->ops.items[j]))
                continue;
            if (shown++ == shown_before && trace->processes.count > 1)
                printf("process %zu, rank %d\n", i, process->rank);
            print_op(&process->ops.items[j]);
        }
    }
    if (filter && shown == 0)
        print_message("none of the trace's %s matches", words_count(&arena, trace->op_count, "op"));
    arena_free(&arena);
}
