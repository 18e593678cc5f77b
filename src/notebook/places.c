/* Ties frames to cells. A Jupyter kernel knows no notebook, and names each cell by a hash of its text, which
 * the Python probe records as "<cell HASH>". */
#include "notebook/notebook.h"
#include "trace/cells.h"
#include "util/hash.h"

#include <glob.h>
#include <inttypes.h>
#include <limits.h>

#define NOTE_PREFIX "cell."
#define HASHED_PREFIX "<cell "

struct known_cell {
    const char *name, *checksum;
    long blank_lines; /* at its start, which IPython drops before it counts */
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

const char *cell_note(struct arena *arena, const struct code_cell *cell)
{
    int blank_lines = 0;
    for (size_t i = strspn(cell->text, " \t\r\n"); i-- > 0;)
        blank_lines += cell->text[i] == '\n';
    return arena_format(arena, "%08lx %" PRIu32 " %d", cell->checksum, kernel_hash(cell->text), blank_lines);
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
                                strtol(rest, NULL, 10)};
    *slot = *slot ? *slot : cell;
    LIST_ADD(naming->cells, cell);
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

static const struct call_site *name_site(struct naming *naming, const struct call_site *recorded)
{
    const struct call_site *known = recorded ? map_get(&naming->sites, (uintptr_t)recorded) : NULL;
    if (known || !recorded)
        return known;
    struct call_site site;
    bool changed = false;
    memcpy(&site, recorded, sizeof site);
    for (struct frame *frame = site.frames; frame < site.frames + site.frame_count; frame++) {
        const struct known_cell *cell = find_hashed(naming, frame->file);
        if (cell && cell->blank_lines >= 0 && cell->blank_lines <= INT_MAX - frame->line) {
            frame->file = cell->name;
            frame->line += (int)cell->blank_lines;
            changed = naming->used = true;
        }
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

static void name_launch(struct trace *trace, const struct trace_file *launch)
{
    struct naming naming = {trace, launch};
    const char *notebook = file_note(launch, "launch.notebook");
    for (size_t i = 0; i < launch->notes.count; i++)
        if (starts_with(launch->notes.items[i].key, NOTE_PREFIX))
            learn(&naming, launch->notes.items[i].key + strlen(NOTE_PREFIX), launch->notes.items[i].value);
    for (size_t i = 0; i < trace->processes.count; i++) {
        struct trace_file *process = &trace->processes.items[i];
        if (!launch_owns(launch, process))
            continue;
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
    for (size_t i = 0; i < trace->launches.count; i++)
        name_launch(trace, &trace->launches.items[i]);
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
