/* Finds what one run took from the other, as a run does that resumes from the other's checkpoint. */
#include "explain/guard.h"

#include "bisect/facts.h"
#include "util/text.h"

struct crossing {
    struct finding *finding;
    enum side reader;
    const struct footprint *read, *wrote;
    const struct origin *origin; /* NULL unless the runs diverge */
    bool precedes;               /* the origin */
    struct names outputs;        /* seen before the origin, never read, and then written anew */
};

static bool precedes(const struct crossing *crossing, long long pid, uint64_t order, uint32_t step)
{
    const struct origin *origin = crossing->origin;
    if (!origin)
        return true;
    const struct op_ref *at = origin->at.side == crossing->reader ? &origin->at : &origin->counterpart;
    if (at->op && !at->op->info->node && file_number(at->process, "process.pid", 0) == pid)
        return order <= at->op->order;
    return step <= origin->at.step;
}

/* Runs between the two may have written it again. */
static bool is_work_of(const struct file_use *written, const struct file_facts *seen)
{
    return written && written->changed && facts_same_file(&written->after, seen) &&
           seen->modified >= written->after.modified;
}

/* Whether the run wrote that file, or in that folder. */
static bool is_output(const struct footprint *footprint, const char *path)
{
    for (size_t i = 0; i < footprint->files.count; i++)
        if (footprint->files.items[i]->changed && path_below(footprint->files.items[i]->path, path))
            return true;
    return false;
}

static const char *find_files(struct crossing *crossing, enum touch touch)
{
    struct arena *arena = &crossing->finding->arena;
    struct names names = {0};
    for (size_t i = 0; i < crossing->read->files.count; i++) {
        const struct file_use *use = crossing->read->files.items[i];
        const struct journal_record *seen = &use->seen;
        if (seen->touch != touch || !is_work_of(footprint_find(crossing->wrote, use->path), &seen->facts))
            continue;
        bool early = precedes(crossing, seen->pid, seen->order, seen->step);
        /* Many programs look for a file only to write over it. */
        bool output = touch == TOUCH_LOOK && use->changed;
        if (early || touch == TOUCH_READ)
            names_add(arena, output ? &crossing->outputs : &names, footprint_name(crossing->read, use->path));
        crossing->precedes |= early && !output;
    }
    return names_text(arena, &names);
}

static bool lists_folder_of(const struct crossing *crossing, const struct inflow *listing, const char *path)
{
    const char *name = footprint_name(crossing->read, path), *slash = strrchr(name, '/'),
               *listed = listing->path;
    size_t length = strlen(listed), folder = slash ? (size_t)(slash - name) : 0;
    while (length > 1 && listed[length - 1] == '/')
        length--;
    if (!slash)
        return strcmp(listed, ".") == 0;
    /* Of a folder elsewhere, a trace has only the last part. */
    if (starts_with(listed, ".../") && name[0] == '/')
        return folder >= length - 3 && strncmp(slash - (length - 3), listed + 3, length - 3) == 0;
    return folder == length && strncmp(name, listed, length) == 0;
}

/* Python lists folders to find modules, and pytest to find tests. */
static bool is_own_listing(const struct inflow *inflow)
{
    const struct call_site *site = inflow->site;
    const char *library = site->frame_count > 0 && !site->frames[0].user ? site->frames[0].file : "";
    return inflow->kind == INFLOW_LISTING && inflow->path && !(inflow->flags & INFLOW_ARCHIVE) &&
           !strstr(library, "importlib") && !strstr(library, "_pytest/");
}

static bool listed_alike(const struct trace *trace, const struct inflow *listing)
{
    for (size_t i = 0; i < trace->processes.count; i++)
        for (size_t j = 0; j < trace->processes.items[i].inflows.count; j++) {
            const struct inflow *other = &trace->processes.items[i].inflows.items[j];
            if (other->kind == INFLOW_LISTING && other->path == listing->path &&
                other->value == listing->value && other->step == listing->step)
                return true;
        }
    return false;
}

static const char *find_listed(struct crossing *crossing)
{
    const struct trace *trace = crossing->finding->traces[crossing->reader];
    for (size_t i = 0; i < trace->processes.count; i++) {
        const struct trace_file *process = &trace->processes.items[i];
        for (size_t j = 0; j < process->inflows.count; j++) {
            const struct inflow *inflow = &process->inflows.items[j];
            if (!is_own_listing(inflow) ||
                !precedes(crossing, file_number(process, "process.pid", 0), inflow->order, inflow->step) ||
                listed_alike(crossing->finding->traces[!crossing->reader], inflow))
                continue;
            for (size_t k = 0; k < crossing->wrote->files.count; k++) {
                const struct file_use *use = crossing->wrote->files.items[k];
                if (use_created(use) && lists_folder_of(crossing, inflow, use->path) &&
                    !is_output(crossing->read, use->path)) {
                    crossing->precedes = true;
                    return footprint_name(crossing->read, use->path);
                }
            }
        }
    }
    return NULL;
}

/* A run may read what the other downloaded or prepared, and still differ for a reason of its own. */
static bool has_own_reason(const struct origin *origin)
{
    if (origin->kind == ORIGIN_COMPUTED || origin->culprit)
        return true;
    enum entry_kind entry = origin->entries.count ? origin->entries.items->kind : ENTRY_OTHER_FILE;
    if (entry == ENTRY_UNSEEDED || entry == ENTRY_SEED || entry == ENTRY_ENTROPY ||
        entry == ENTRY_SET_ORDER || entry == ENTRY_LISTING_ORDER)
        return origin->cause != CAUSE_STATE;
    return origin->cause != CAUSE_UNKNOWN && origin->cause != CAUSE_STATE &&
           origin->cause != CAUSE_INPUT_DATA && origin->cause != CAUSE_OP_ORDER &&
           origin->cause != CAUSE_BATCH_SHAPE;
}

static void blame(struct origin *origin, const char *evidence)
{
    origin->cause = CAUSE_STATE;
    origin->crossed = true;
    origin->evidence.count = 0;
    origin->entries.count = 0;
    LIST_ADD(origin->evidence, evidence);
    origin->fix = fix_by_own_files;
}

/* That a program acts on what it is about to replace is rare, so this never displaces the evidence. */
static void mention_outputs(const struct crossing *crossing)
{
    struct finding *finding = crossing->finding;
    const struct origin *origin = crossing->origin;
    if (crossing->outputs.count > 0 && origin && !has_own_reason(origin) && origin->entries.count == 0 &&
        commands_equal(finding))
        LIST_ADD(finding->origins.items->evidence,
                 arena_format(&finding->arena,
                              "run %s found %s from run %s before writing over it, which matters "
                              "only if the program acts on that",
                              side_name(crossing->reader), names_text(&finding->arena, &crossing->outputs),
                              side_name(!crossing->reader)));
}

static void report(struct crossing *crossing)
{
    struct finding *finding = crossing->finding;
    const char *verb = "read", *files = find_files(crossing, TOUCH_READ);
    if (!files) {
        verb = "found";
        files = find_files(crossing, TOUCH_LOOK);
    }
    if (!files) {
        verb = "listed a folder that held";
        files = find_listed(crossing);
    }
    if (!files) {
        mention_outputs(crossing);
        return;
    }
    const char *clause = arena_format(&finding->arena, "%s %s %s, which run %s wrote",
                                      side_name(crossing->reader), verb, files, side_name(!crossing->reader));
    LIST_ADD(finding->explanation.first_words,
             arena_format(&finding->arena, "Run %s: the runs did not start alike.", clause));
    /* Another command may be meant to resume, and then its own cause and fix stand. */
    if (!crossing->origin || !commands_equal(finding))
        return;
    if (crossing->precedes && !has_own_reason(crossing->origin))
        blame(finding->origins.items, arena_format(&finding->arena, "run %s", clause));
    else
        finding->explanation.shares_files = true;
}

void crossing_find(struct finding *finding)
{
    struct footprint *footprints[] = {footprint_load(finding->traces[SIDE_A]),
                                      footprint_load(finding->traces[SIDE_B])};
    if (footprints[SIDE_A] && footprints[SIDE_B] &&
        footprints[SIDE_A]->started != footprints[SIDE_B]->started) {
        enum side later = footprints[SIDE_B]->started > footprints[SIDE_A]->started ? SIDE_B : SIDE_A;
        if (footprints[!later]->left_files)
            report(&(struct crossing){finding, later, footprints[later], footprints[!later],
                                      finding->verdict == VERDICT_DIVERGED ? finding->origins.items : NULL});
    }
    for (int side = 0; side < SIDES; side++)
        footprint_free(footprints[side]);
}
