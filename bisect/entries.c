/* Compares what flowed into the two runs before an origin, and ranks what differs. */
#include "bisect/inquiry.h"
#include "util/hash.h"

enum {
    MOST_ENTRIES = 8,
    FEW_FILES = 4,
    MAX_FORKS = 16,
    /* What is added to a score. */
    SAME_STEP = 10,
    IN_LIBRARY = -35,
    IN_OTHER_PROCESS = -15,
    ONE_OF_MANY = -25,
    ONE_RUN_ONLY = -10,
    READ_IN_THAT_ORDER = 25,
    READ_IN_ONE_ORDER = -100,
    OF_ARCHIVE = 25
};

static const int scores[] = {
    [ENTRY_UNSEEDED] = 90,   [ENTRY_SEED] = 90,          [ENTRY_FILE_CONTENTS] = 85,
    [ENTRY_OTHER_FILE] = 70, [ENTRY_LISTING_ORDER] = 65, [ENTRY_ENTROPY] = 65,
    [ENTRY_SET_ORDER] = 58,  [ENTRY_LISTING_NAMES] = 52, [ENTRY_FILE_TIME] = 50,
    [ENTRY_FILE_ORDER] = 39,
};

/* The same process in both runs, and how far each had come. */
struct pairing {
    struct inquiry *inquiry;
    const struct trace_file *processes[SIDES];
    uint64_t orders[SIDES];
    int bonus;
    bool files_reordered;
    uint64_t steady_files; /* 1 + the last order at which one line read several files, alike in both runs */
};

/* The calls of one kind from one line. */
struct calls {
    LIST(const struct inflow *) sides[SIDES];
};

static uint64_t line_key(const struct inflow *inflow)
{
    const struct frame *frame = site_location(inflow->site);
    uint64_t key = hash_mix(hash_pointer(inflow->kind, inflow->call), inflow->flags & INFLOW_ARCHIVE);
    return frame ? hash_mix(hash_mix(hash_pointer(key, frame->file), (uint64_t)frame->line), frame->offset)
                 : key;
}

static void add(struct pairing *pairing, enum entry_kind kind, const struct inflow *a, const struct inflow *b,
                int bonus)
{
    struct origin *origin = pairing->inquiry->origin;
    const struct frame *frame = site_location(a->site);
    bool child = a->flags & INFLOW_IN_CHILD;
    struct entry entry = {kind,
                          {a, b},
                          pairing->processes[SIDE_A],
                          pairing->bonus < 0 || child,
                          scores[kind] + bonus + pairing->bonus};
    /* Without lines, any compiled code passes for the user's. */
    bool in_library = !frame || !frame->user || (frame->line == 0 && strstr(frame->file, ".so"));
    entry.score += in_library ? IN_LIBRARY : 0;
    /* Earlier steps agreed, which speaks against what came before them. */
    entry.score += a->step > 0 && a->step == origin->at.step ? SAME_STEP : 0;
    for (size_t i = 0; i < origin->entries.count; i++) {
        struct entry *known = &origin->entries.items[i];
        if (known->kind == kind && line_key(known->inflows[SIDE_A]) == line_key(a)) {
            *known = entry.score > known->score ? entry : *known;
            return;
        }
    }
    if (entry.score > 0)
        LIST_ADD(origin->entries, entry);
}

static const struct inflow *with_path(const struct calls *calls, enum side side, const struct inflow *wanted,
                                      size_t index)
{
    if (index < calls->sides[side].count && calls->sides[side].items[index]->path == wanted->path)
        return calls->sides[side].items[index];
    for (size_t i = 0; i < calls->sides[side].count; i++)
        if (calls->sides[side].items[i]->path == wanted->path)
            return calls->sides[side].items[i];
    return NULL;
}

static bool have_checksums(const struct inflow *a, const struct inflow *b)
{
    return !((a->flags | b->flags) & INFLOW_UNREAD);
}

static bool contents_differ(const struct inflow *a, const struct inflow *b)
{
    return (a->size && b->size && a->size != b->size) || (have_checksums(a, b) && a->value != b->value);
}

static bool namesakes(const struct inflow *a, const struct inflow *b)
{
    return a->path && b->path && strcmp(basename(a->path), basename(b->path)) == 0;
}

static const struct inflow *counterpart(const struct calls *calls, size_t index)
{
    const struct inflow *a = calls->sides[SIDE_A].items[index], *b = with_path(calls, SIDE_B, a, index);
    if (!b && index < calls->sides[SIDE_B].count && namesakes(a, calls->sides[SIDE_B].items[index]))
        return calls->sides[SIDE_B].items[index];
    for (size_t i = 0;
         !b && calls->sides[SIDE_A].count <= calls->sides[SIDE_B].count && i < calls->sides[SIDE_B].count;
         i++)
        if (namesakes(a, calls->sides[SIDE_B].items[i]) && !contents_differ(a, calls->sides[SIDE_B].items[i]))
            b = calls->sides[SIDE_B].items[i];
    return b;
}

static void compare_files(struct pairing *pairing, const struct calls *calls)
{
    size_t count = calls->sides[SIDE_A].count;
    bool steady = count > 1 && calls->sides[SIDE_B].count > 1;
    for (size_t i = 0; i < count; i++) {
        const struct inflow *a = calls->sides[SIDE_A].items[i], *same = counterpart(calls, i);
        const struct inflow *b = i < calls->sides[SIDE_B].count ? calls->sides[SIDE_B].items[i] : NULL;
        if (same && contents_differ(a, same))
            add(pairing, ENTRY_FILE_CONTENTS, a, same, 0);
        else if (same && a->flags & same->flags & INFLOW_UNREAD && a->value != same->value)
            add(pairing, ENTRY_FILE_TIME, a, same, a->path == same->path ? 0 : ONE_OF_MANY);
        if (!b || b == same || (!same && have_checksums(a, b) && !contents_differ(a, b)))
            continue;
        steady = false;
        pairing->files_reordered = true;
        add(pairing, same ? ENTRY_FILE_ORDER : ENTRY_OTHER_FILE, a, b,
            !same && (count > FEW_FILES || !contents_differ(a, b)) ? ONE_OF_MANY : 0);
    }
    if (steady && calls->sides[SIDE_A].items[0]->order >= pairing->steady_files)
        pairing->steady_files = calls->sides[SIDE_A].items[0]->order + 1;
}

/* A program that sorts a listing shows it by the order in which it then opens the files. */
static void compare_listings(struct pairing *pairing, const struct calls *calls)
{
    for (size_t i = 0; i < calls->sides[SIDE_A].count; i++) {
        const struct inflow *a = calls->sides[SIDE_A].items[i], *b = with_path(calls, SIDE_B, a, i);
        if (!b && i < calls->sides[SIDE_B].count &&
            !with_path(calls, SIDE_A, calls->sides[SIDE_B].items[i], i))
            b = calls->sides[SIDE_B].items[i];
        if (!b || (a->size == b->size && a->sequence == b->sequence))
            continue;
        if (a->size != b->size || a->value != b->value)
            add(pairing, ENTRY_LISTING_NAMES, a, b, pairing->files_reordered ? READ_IN_THAT_ORDER : 0);
        else
            add(pairing, ENTRY_LISTING_ORDER, a, b,
                a->flags & INFLOW_ARCHIVE          ? OF_ARCHIVE
                : pairing->files_reordered         ? READ_IN_THAT_ORDER
                : pairing->steady_files > a->order ? READ_IN_ONE_ORDER
                                                   : 0);
    }
}

static void compare_seeds(struct pairing *pairing, const struct calls *calls)
{
    for (size_t i = 0; i < calls->sides[SIDE_A].count && i < calls->sides[SIDE_B].count; i++)
        if (calls->sides[SIDE_A].items[i]->value != calls->sides[SIDE_B].items[i]->value)
            add(pairing, ENTRY_SEED, calls->sides[SIDE_A].items[i], calls->sides[SIDE_B].items[i], 0);
}

static bool hashes_differ(const struct pairing *pairing)
{
    const char *a = file_note(pairing->processes[SIDE_A], "python.hash_seed"),
               *b = file_note(pairing->processes[SIDE_B], "python.hash_seed");
    return a && b && (strcmp(a, b) != 0 || strcmp(a, "random") == 0);
}

static void compare(struct pairing *pairing, const struct calls *calls, const struct inflow *first)
{
    bool in_both = calls->sides[SIDE_A].count && calls->sides[SIDE_B].count;
    if (first->kind == INFLOW_FILE)
        compare_files(pairing, calls);
    else if (first->kind == INFLOW_LISTING)
        compare_listings(pairing, calls);
    else if (first->kind == INFLOW_SEED)
        compare_seeds(pairing, calls);
    else if (first->kind != INFLOW_SET || hashes_differ(pairing))
        add(pairing,
            first->kind == INFLOW_SET    ? ENTRY_SET_ORDER
            : first->kind == INFLOW_DRAW ? ENTRY_UNSEEDED
                                         : ENTRY_ENTROPY,
            first, in_both ? calls->sides[SIDE_B].items[0] : first, in_both ? 0 : ONE_RUN_ONLY);
}

static const struct inflow *first_of(const struct calls *calls)
{
    return calls->sides[calls->sides[SIDE_A].count ? SIDE_A : SIDE_B].items[0];
}

/* Python looks for packages in the working directory too, whenever a library asks what is installed, and
 * pytest for tests. */
static bool looks_for_packages(const struct inflow *inflow)
{
    const struct call_site *site = inflow->site;
    return site->frame_count > 0 && !site->frames[0].user &&
           (strstr(site->frames[0].file, "importlib") || strstr(site->frames[0].file, "_pytest/")) &&
           inflow->kind == INFLOW_LISTING;
}

static void compare_processes(struct pairing pairing)
{
    struct map by_line = {0};
    LIST(struct calls *) lines = {0};
    for (int side = 0; side < SIDES; side++) {
        for (size_t i = 0; i < pairing.processes[side]->inflows.count; i++) {
            const struct inflow *inflow = &pairing.processes[side]->inflows.items[i];
            if (inflow->order > pairing.orders[side] || inflow->step > pairing.inquiry->origin->at.step ||
                looks_for_packages(inflow))
                continue;
            void **slot = map_slot(&by_line, line_key(inflow));
            if (!*slot)
                LIST_ADD(lines, *slot = allocate(1, sizeof(struct calls)));
            LIST_ADD(((struct calls *)*slot)->sides[side], inflow);
        }
    }
    for (int listings = 0; listings <= 1; listings++)
        for (size_t i = 0; i < lines.count; i++)
            if ((first_of(lines.items[i])->kind == INFLOW_LISTING) == listings)
                compare(&pairing, lines.items[i], first_of(lines.items[i]));
    for (size_t i = 0; i < lines.count; i++) {
        for (int side = 0; side < SIDES; side++)
            free(lines.items[i]->sides[side].items);
        free(lines.items[i]);
    }
    free(lines.items);
    map_free(&by_line);
}

/* The process in the other run that has the same place among those of its rank. */
static const struct trace_file *opposite(const struct inquiry *inquiry, enum side side,
                                         const struct trace_file *process)
{
    const struct trace *own = inquiry->finding->traces[side], *other = inquiry->finding->traces[!side];
    size_t place = 0;
    for (const struct trace_file *at = own->processes.items; at < process; at++)
        place += at->rank == process->rank;
    for (size_t i = 0; i < other->processes.count; i++)
        if (other->processes.items[i].rank == process->rank && place-- == 0)
            return &other->processes.items[i];
    return NULL;
}

static int by_likelihood(const void *left, const void *right)
{
    const struct entry *a = left, *b = right;
    if (a->score != b->score)
        return COMPARE(b->score, a->score);
    if (a->process != b->process)
        return COMPARE(a->process, b->process);
    return COMPARE(b->inflows[SIDE_A], a->inflows[SIDE_A]);
}

/* A forked process has its parent's memory, and so whatever had entered that. */
static void compare_lineage(struct pairing pairing)
{
    for (int forks = 0; forks < MAX_FORKS && pairing.processes[SIDE_A] && pairing.processes[SIDE_B];
         forks++) {
        compare_processes(pairing);
        for (int side = 0; side < SIDES; side++) {
            const struct trace *trace = pairing.inquiry->finding->traces[side];
            const char *parent = file_note(pairing.processes[side], "process.forked_from");
            pairing.orders[side] = (uint64_t)file_number(pairing.processes[side], "process.first_order", 0);
            pairing.processes[side] = NULL;
            for (size_t i = 0; parent && i < trace->processes.count; i++)
                if (strcmp(trace->processes.items[i].name, parent) == 0)
                    pairing.processes[side] = &trace->processes.items[i];
        }
    }
}

static bool is_parent(const struct trace_file *process, const struct trace_file *child)
{
    const char *parent = file_note(child, "process.forked_from");
    return parent && strcmp(parent, process->name) == 0;
}

void entries_find(struct inquiry *inquiry)
{
    const struct event *at = inquiry->claim->at;
    struct pairing own = {inquiry};
    for (int side = 0; side < SIDES; side++) {
        const struct event *event = inquiry->events[side]   ? inquiry->events[side]
                                    : side == (int)at->side ? at
                                                            : NULL;
        own.processes[side] = event ? event->process : opposite(inquiry, at->side, at->process);
        own.orders[side] = event ? event->op->order : UINT64_MAX;
    }
    compare_lineage(own);

    const struct trace *trace = inquiry->finding->traces[SIDE_A];
    for (size_t i = 0; own.processes[SIDE_A] && i < trace->processes.count; i++) {
        const struct trace_file *process = &trace->processes.items[i];
        if (process->rank != at->process->rank || process == own.processes[SIDE_A] ||
            !process->inflows.count || is_parent(process, own.processes[SIDE_A]))
            continue;
        const struct trace_file *other = opposite(inquiry, SIDE_A, process);
        if (other)
            compare_processes(
                (struct pairing){inquiry, {process, other}, {UINT64_MAX, UINT64_MAX}, IN_OTHER_PROCESS});
    }
    LIST_SORT(inquiry->origin->entries, by_likelihood);
    if (inquiry->origin->entries.count > MOST_ENTRIES)
        inquiry->origin->entries.count = MOST_ENTRIES;
}
