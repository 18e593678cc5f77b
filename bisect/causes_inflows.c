/* Names the call that let a differing value in, and the fix for it. */
#include "bisect/inquiry.h"
#include "trace/describe.h"
#include "util/hash.h"
#include "util/words.h"

#include <inttypes.h>

/* Scores; see entries.c. */
enum {
    PLAUSIBLE = 50,
    BEATS_OPTIONS = 60,
    BEATS_ANY_CAUSE = 80,
    RIVAL_MARGIN = 25,
    MOST_RIVALS = 2
};

static const char *line_of(struct arena *arena, const struct call_site *site)
{
    const char *line = describe_location(arena, site);
    return line ? line : "a library's thread";
}

static const char *path_of(const struct inflow *inflow)
{
    return inflow->path ? inflow->path : "?";
}

static const char *paths_of(struct arena *arena, const struct inflow *a, const struct inflow *b)
{
    return a->path == b->path ? path_of(a)
                              : arena_format(arena, "%s in A and %s in B", path_of(a), path_of(b));
}

static const char *describe_draw(struct arena *arena, const struct inflow *draw)
{
    const char *made = describe_location(arena, draw->made), *name = generator_of(draw)->name;
    if (draw->flags & INFLOW_FORKED)
        return arena_format(arena, "draws from %s, which a forked process seeds anew from entropy", name);
    if (made)
        return arena_format(arena, "draws from %s, which got no seed at %s", name, made);
    return arena_format(arena, "draws from %s, which has no seed", name);
}

static const char *describe_seed(struct arena *arena, const struct inflow *a, const struct inflow *b)
{
    unsigned flags = a->flags & b->flags;
    return arena_format(arena, "%s %s%s: %" PRIu64 " in A and %" PRIu64 " in B",
                        flags & INFLOW_LATE ? "draws after a call of" : "calls", a->call,
                        flags & INFLOW_CLOCK ? " with the time"
                        : flags & INFLOW_PID ? " with the process id"
                                             : " with another seed",
                        a->value, b->value);
}

/* What the line does, as a predicate. */
static const char *describe_entry(struct arena *arena, const struct entry *entry)
{
    const struct inflow *a = entry->inflows[SIDE_A], *b = entry->inflows[SIDE_B];
    const char *paths = paths_of(arena, a, b), *lists = a->flags & INFLOW_ARCHIVE ? "opens" : "lists";
    switch (entry->kind) {
    case ENTRY_UNSEEDED:
        return describe_draw(arena, a);
    case ENTRY_SEED:
        return describe_seed(arena, a, b);
    case ENTRY_ENTROPY:
        return arena_format(arena, "reads entropy through %s", a->call);
    case ENTRY_LISTING_ORDER:
        return arena_format(arena, "%s %s, with the same %s in another order", lists, paths,
                            words_count(arena, a->size, "name"));
    case ENTRY_LISTING_NAMES:
        return arena_format(arena, "%s %s, with other names (%s against %s)", lists, paths,
                            words_number(arena, a->size), words_number(arena, b->size));
    case ENTRY_FILE_CONTENTS:
    case ENTRY_OTHER_FILE:
        return arena_format(
            arena, "reads %s%s", paths,
            (a->flags | b->flags) & INFLOW_UNREAD && a->size == b->size ? "" : ", whose contents differ");
    case ENTRY_FILE_TIME:
        return arena_format(arena, "reads %s, which has no checksum and was written at another time", paths);
    case ENTRY_FILE_ORDER:
        return arena_format(arena, "reads files in another order (%s)", paths);
    case ENTRY_SET_ORDER:
        return arena_format(arena, "goes through a set of %s, whose order follows Python's hash seed",
                            words_count(arena, a->size, "item"));
    }
    return "";
}

static const char *fix_for_draw(struct arena *arena, const struct inflow *draw)
{
    const char *line = line_of(arena, draw->site), *seeding = generator_of(draw)->seeding;
    const char *made = describe_location(arena, draw->made);
    if (draw->flags & INFLOW_FORKED)
        return arena_format(arena, "call random.seed in the worker, before %s, with a number for each task",
                            line);
    if (draw->flags & INFLOW_GLOBAL)
        return arena_format(arena, "call %s %s %s", seeding, made ? "at" : "before", made ? made : line);
    return arena_format(arena, "give the generator %s %s a seed, as in %s", made ? "made at" : "used at",
                        made ? made : line, seeding);
}

const char *entry_fix(struct arena *arena, const struct entry *entry)
{
    const struct inflow *a = entry->inflows[SIDE_A];
    const char *line = line_of(arena, a->site);
    switch (entry->kind) {
    case ENTRY_UNSEEDED:
        return fix_for_draw(arena, a);
    case ENTRY_SEED:
        return arena_format(arena, "give %s the same seed in both runs, %s %s", a->call,
                            a->flags & INFLOW_LATE ? "before" : "at", line);
    case ENTRY_ENTROPY:
        return arena_format(arena, "use a fixed seed at %s, in place of %s", line, a->call);
    case ENTRY_LISTING_ORDER:
        return arena_format(arena, "sort the names that %s lists before using them", line);
    case ENTRY_LISTING_NAMES:
        return arena_format(arena, "give both runs the same files in %s", path_of(a));
    case ENTRY_SET_ORDER:
        return arena_format(arena, "use sorted() on the set at %s, or set PYTHONHASHSEED=0", line);
    case ENTRY_FILE_ORDER:
    case ENTRY_FILE_CONTENTS:
    case ENTRY_FILE_TIME:
    case ENTRY_OTHER_FILE:
        break;
    }
    return arena_format(arena, "give both runs the same %s", path_of(a));
}

static bool may_have_flowed_in(const struct inquiry *inquiry)
{
    enum clue clue = inquiry->claim->clue;
    enum cause_kind cause = inquiry->origin->cause;
    if (inquiry->origin->kind == ORIGIN_COMPUTED || inquiry->claim->aspect.repeated)
        return false;
    /* Ranks also take turns by the timing of their messages. */
    if (cause == CAUSE_OP_ORDER)
        return inquiry->claim->at->info->kind != OP_COLLECTIVE;
    if (clue == CLUE_FOREIGN || clue == CLUE_ARGUMENT)
        return cause != CAUSE_STATE && cause != CAUSE_PRECISION && cause != CAUSE_WORLD_SIZE &&
               cause != CAUSE_BATCH_SHAPE && !inquiry->claim->at->rival;
    return cause == CAUSE_INPUT_DATA;
}

static int score_needed(const struct inquiry *inquiry)
{
    enum cause_kind cause = inquiry->origin->cause;
    if (cause != CAUSE_INPUT_DATA && cause != CAUSE_OP_ORDER && cause != CAUSE_UNKNOWN)
        return BEATS_ANY_CAUSE;
    if (commands_equal(inquiry->finding))
        return PLAUSIBLE;
    /* Other options are the likeliest reason for other work. */
    return inquiry->origin->kind == ORIGIN_STRUCTURE ? BEATS_ANY_CAUSE : BEATS_OPTIONS;
}

void blame_inflows(struct inquiry *inquiry)
{
    struct origin *origin = inquiry->origin;
    if (!may_have_flowed_in(inquiry))
        return;
    entries_find(inquiry);
    for (size_t i = 0; i < origin->entries.count; i++) {
        struct entry *entry = &origin->entries.items[i];
        entry->text = arena_format(
            inquiry->arena, "%s%s %s", line_of(inquiry->arena, entry->inflows[SIDE_A]->site),
            entry->elsewhere ? ", in another process," : "", describe_entry(inquiry->arena, entry));
    }
    const struct entry *first = origin->entries.items;
    if (!first)
        return;
    if (first->score < score_needed(inquiry)) {
        add_evidence(inquiry, "less likely, %s", first->text);
        return;
    }
    /* What argued for another cause no longer holds. */
    if (score_needed(inquiry) == BEATS_ANY_CAUSE)
        origin->evidence.count = 0;
    add_evidence(inquiry, "%s", first->text);
    const char *path = first->inflows[SIDE_A]->path;
    for (size_t i = 1; i <= MOST_RIVALS && i < origin->entries.count; i++)
        if (first[i].score > first->score - RIVAL_MARGIN && (!path || first[i].inflows[SIDE_A]->path != path))
            add_evidence(inquiry, "also, %s", first[i].text);
    bool random = first->kind == ENTRY_UNSEEDED || first->kind == ENTRY_SEED || first->kind == ENTRY_ENTROPY;
    decide(inquiry, random ? CAUSE_RNG : CAUSE_INPUT_DATA, entry_fix(inquiry->arena, first));
}

const char *unwatched_suspects(const struct inquiry *inquiry)
{
    const struct trace_file *process = inquiry->claim->at->process;
    const char *hash_seed = file_note(process, "python.hash_seed");
    if (!file_note(process, "python.generators"))
        return NULL;
    return arena_format(
        inquiry->arena,
        "find where the value is made, as no watched generator, listing or file explains it: look "
        "for the clock, a process id, threads, a library's own generator to seed%s",
        hash_seed && strcmp(hash_seed, "0") != 0 ? ", or a set (PYTHONHASHSEED=0)" : "");
}
