/* Ties frames to cells. A Jupyter kernel knows no notebook, and names each cell by a hash of its text, which
 * the Python probe records as "<cell HASH>". */
#include "notebook/notebook.h"
#include "trace/cells.h"
#include "trace/families.h"
#include "util/hash.h"

#include <glob.h>
#include <inttypes.h>
#include <limits.h>

#define NOTE_PREFIX "cell."
#define HASHED_PREFIX "<cell "
#define TIMED_PREFIX "<timed "

struct known_cell {
    const char *name, *checksum;
    long blank_lines; /* at its start, which IPython drops before it counts */
    long before_body; /* the same for the code under its cell magic; 0 if it has none */
};

struct naming {
    struct trace *trace;
    const struct trace_file *launch;
    struct map by_hash, sites, infos;
    LIST(const struct known_cell *) cells;
    bool searched, used;
};

/* MurmurHash2, with ipykernel's seed. */
static uint32_t kernel_hash(const char *text)
{
    const uint32_t factor = 0x5BD1E995;
    size_t left = strlen(text);
    uint32_t hash = 0xC70F6907 ^ (uint32_t)left, word;
    for (; left >= sizeof word; left -= sizeof word, text += sizeof word) {
        memcpy(&word, text, sizeof word);
        word *= factor;
        hash = hash * factor ^ (word ^ word >> 24) * factor;
    }
    word = 0;
    memcpy(&word, text, left);
    hash = left ? (hash ^ word) * factor : hash;
    hash = (hash ^ hash >> 13) * factor;
    return hash ^ hash >> 15;
}

static int lines_before(const char *text, const char *code)
{
    int count = 0;
    for (code += strspn(code, " \t\r\n"); text < code; text++)
        count += *text == '\n';
    return count;
}

/* A cell magic gets the lines under it, the last with a newline. */
const char *cell_note(struct arena *arena, const struct code_cell *cell)
{
    const char *text = cell->text, *code = text + strspn(text, " \t\r\n");
    const char *note = arena_format(arena, "%08lx %" PRIu32 " %d", cell->checksum, kernel_hash(text),
                                    lines_before(text, text));
    const char *body = starts_with(code, "%%") ? strchr(code, '\n') : NULL;
    if (!body)
        return note;
    const char *given = arena_format(arena, "%s%s", body + 1, body[strlen(body) - 1] == '\n' ? "" : "\n");
    return arena_format(arena, "%s %" PRIu32 " %d", note, kernel_hash(given), lines_before(text, body));
}

static const char *intern(struct naming *naming, const char *text, size_t length)
{
    return pool_intern(naming->trace->pool, text, length);
}

/* Of cells with one text, the first stands for all. */
static void learn(struct naming *naming, const char *name, const char *note)
{
    struct known_cell *cell = arena_allocate(&naming->trace->arena, 1, sizeof *cell);
    size_t length = strcspn(note, " ");
    char *rest;
    void **slot = map_slot(&naming->by_hash, strtoull(note + length, &rest, 10));
    *cell = (struct known_cell){intern(naming, name, strlen(name)), intern(naming, note, length),
                                strtol(rest, &rest, 10)};
    *slot = *slot ? *slot : cell;
    LIST_ADD(naming->cells, cell);
    if (!*rest)
        return;
    /* %%capture runs its body as a cell. */
    slot = map_slot(&naming->by_hash, strtoull(rest, &rest, 10));
    cell->before_body = strtol(rest, NULL, 10);
    const struct known_cell body = {cell->name, cell->checksum, cell->before_body};
    *slot = *slot ? *slot : arena_copy(&naming->trace->arena, &body, sizeof body);
}

/* Without the launcher nothing has noted the cells. The hash shows whether a notebook is still the same. */
static void search_notebooks(struct naming *naming)
{
    struct execution found = {0};
    glob_t nearby = {0};
    for (size_t i = 0; i < naming->launch->notes.count; i++)
        if (strcmp(naming->launch->notes.items[i].key, "launch.word") == 0)
            execution_add_notebooks(&found, naming->launch->notes.items[i].value);
    if (found.notebooks.count == 0 && glob("*.ipynb", 0, NULL, &nearby) == 0)
        for (size_t i = 0; i < nearby.gl_pathc; i++)
            execution_add_notebooks(&found, nearby.gl_pathv[i]);
    for (size_t i = 0; i < found.notebooks.count; i++) {
        struct notebook *notebook = &found.notebooks.items[i];
        for (size_t j = 0; j < notebook->cells.count; j++)
            learn(naming, notebook->cells.items[j].name,
                  cell_note(&notebook->arena, &notebook->cells.items[j]));
    }
    globfree(&nearby);
    execution_free(&found);
}

static const struct known_cell *find_hashed(struct naming *naming, const char *file)
{
    if (!file || !starts_with(file, HASHED_PREFIX))
        return NULL;
    if (naming->cells.count == 0 && !naming->searched)
        search_notebooks(naming);
    naming->searched = true;
    return map_get(&naming->by_hash, strtoull(file + strlen(HASHED_PREFIX), NULL, 10));
}

static bool is_timed(const struct frame *frame)
{
    return frame->user && frame->file && starts_with(frame->file, TIMED_PREFIX);
}

static bool move_frame(struct frame *frame, const struct known_cell *cell, long lines)
{
    if (lines < 0 || lines > INT_MAX - frame->line)
        return false;
    frame->file = cell->name;
    frame->line += (int)lines;
    return true;
}

/* The code of all %%time cells has one name. Its top level is known by the frame that runs it; a function of
 * it may have been defined by any of them. */
static bool name_timed(struct naming *naming, struct call_site *site)
{
    int kept = 0, count = site->frame_count;
    bool changed = false;
    for (int i = 0; i < count; i++) {
        struct frame *frame = &site->frames[i];
        if (is_timed(frame)) {
            changed = true;
            const struct known_cell *cell =
                i + 1 < count && frame->function && strcmp(frame->function, "<module>") == 0
                    ? find_hashed(naming, frame[1].file)
                    : NULL;
            if (cell && cell->before_body > 0 && move_frame(frame, cell, cell->before_body)) {
                naming->used = true;
                i++;
            } else if (kept > 0)
                continue;
            else
                frame->user = false;
        }
        memmove(&site->frames[kept++], frame, sizeof *frame);
    }
    memset(site->frames + kept, 0, (size_t)(count - kept) * sizeof *site->frames);
    site->frame_count = kept;
    return changed;
}

static const struct call_site *name_site(struct naming *naming, const struct call_site *recorded)
{
    const struct call_site *known = recorded ? map_get(&naming->sites, (uintptr_t)recorded) : NULL;
    if (known || !recorded)
        return known;
    struct call_site site;
    memcpy(&site, recorded, sizeof site);
    bool changed = name_timed(naming, &site);
    for (struct frame *frame = site.frames; frame < site.frames + site.frame_count; frame++) {
        const struct known_cell *cell = find_hashed(naming, frame->file);
        if (cell && move_frame(frame, cell, cell->blank_lines))
            changed = naming->used = true;
    }
    known = changed ? pool_intern(naming->trace->pool, &site, sizeof site) : recorded;
    *map_slot(&naming->sites, (uintptr_t)recorded) = (void *)known;
    return known;
}

static void name_frames(struct naming *naming, struct trace_file *process)
{
    for (size_t i = 0; i < process->ops.count; i++) {
        struct traced_op *op = &process->ops.items[i];
        void **slot = map_slot(&naming->infos, (uintptr_t)op->info);
        if (!*slot) {
            struct op_info info;
            memcpy(&info, op->info, sizeof info);
            info.site = name_site(naming, info.site);
            *slot =
                (void *)(info.site == op->info->site ? op->info
                                                     : pool_intern(naming->trace->pool, &info, sizeof info));
        }
        op->info = *slot;
    }
    for (size_t i = 0; i < process->inflows.count; i++) {
        struct inflow *inflow = &process->inflows.items[i];
        inflow->site = name_site(naming, inflow->site);
        inflow->made = name_site(naming, inflow->made);
    }
}

static void add_note(struct naming *naming, struct trace_file *process, const char *key, const char *value)
{
    LIST_ADD(process->notes, (struct trace_note){intern(naming, key, strlen(key)), value});
}

static void name_launch(struct trace *trace, const struct family *family)
{
    const struct trace_file *launch = family->launch;
    struct naming naming = {trace, launch};
    const char *notebook = file_note(launch, "launch.notebook");
    for (size_t i = 0; i < launch->notes.count; i++)
        if (starts_with(launch->notes.items[i].key, NOTE_PREFIX))
            learn(&naming, launch->notes.items[i].key + strlen(NOTE_PREFIX), launch->notes.items[i].value);
    for (size_t i = 0; i < family->processes.count; i++) {
        struct trace_file *process = &trace->processes.items[family->processes.items[i]];
        if (file_note(process, "python.version"))
            name_frames(&naming, process);
        if (notebook)
            add_note(&naming, process, "launch.notebook", notebook);
        for (size_t j = 0; (notebook || naming.used) && j < naming.cells.count; j++)
            add_note(&naming, process, arena_format(&trace->arena, "source.%s", naming.cells.items[j]->name),
                     naming.cells.items[j]->checksum);
    }
    map_free(&naming.by_hash);
    map_free(&naming.sites);
    map_free(&naming.infos);
    free(naming.cells.items);
}

void cells_apply(struct trace *trace)
{
    struct families families = families_find(trace);
    for (size_t i = 0; i < trace->launches.count; i++)
        name_launch(trace, family_of(&families, &trace->launches.items[i]));
    families_free(&families);
}

static const char *text_in(struct arena *arena, const char *path, unsigned long checksum)
{
    struct notebook notebook = {0};
    struct error ignored;
    const char *text = NULL;
    if (path && is_notebook(path) && notebook_read(&notebook, path, &ignored))
        for (size_t i = 0; i < notebook.cells.count && !text; i++)
            if (notebook.cells.items[i].checksum == checksum)
                text = arena_format(arena, "%s", notebook.cells.items[i].text);
    notebook_free(&notebook);
    return text;
}

const char *cell_text(struct arena *arena, const struct trace_file *process, const char *name,
                      unsigned long checksum)
{
    size_t length;
    cell_number(name, &length);
    const char *text = text_in(arena, arena_format(arena, "%.*s", (int)length, name), checksum);
    return text ? text : text_in(arena, file_note(process, "launch.notebook"), checksum);
}
