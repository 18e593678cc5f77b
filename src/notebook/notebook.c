/* Reads the code cells of a notebook in nbformat 4. */
#include "notebook/notebook.h"

#include "trace/cells.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <sys/stat.h>
#include <unistd.h>
#include <zlib.h>

#define NOTEBOOK_SUFFIX ".ipynb"

bool is_notebook(const char *word)
{
    const char *suffix = strrchr(word, '.');
    return suffix && strcmp(suffix, NOTEBOOK_SUFFIX) == 0;
}

/* Python writes NaN and Infinity into outputs and metadata, although JSON has neither. */
static void blank_non_numbers(char *text)
{
    for (bool quoted = false; *text; text++) {
        size_t length = quoted ? 0 : starts_with(text, "NaN") ? 3 : starts_with(text, "Infinity") ? 8 : 0;
        if (length) {
            memset(text, ' ', length);
            *text = '0';
        }
        quoted ^= *text == '"';
        text += quoted && text[0] == '\\' && text[1];
    }
}

/* Whether the text starts with the escape of a surrogate whose second digit is one of those. */
static bool starts_surrogate(const char *text, const char *digits)
{
    return starts_with(text, "\\u") && (text[2] == 'd' || text[2] == 'D') && strspn(text + 3, digits) > 0 &&
           text[4] && text[5];
}

/* JavaScript writes half of a character where it has cut an output short, and jansson refuses that. */
static void replace_lone_surrogates(char *text)
{
    static const char first[] = "89abAB", second[] = "cdefCDEF", replacement[] = "\\ufffd";
    const size_t size = sizeof replacement - 1;
    for (; (text = strchr(text, '\\')) && text[1]; text += 2) {
        if (starts_surrogate(text, first) && starts_surrogate(text + size, second))
            text += size;
        else if (starts_surrogate(text, first) || starts_surrogate(text, second))
            memcpy(text, replacement, size);
    }
}

static bool load(struct notebook *notebook, const char *path, struct error *error)
{
    struct stat status;
    int file = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
    if (file < 0)
        return FAIL(error, "cannot read the notebook %s: %s", path, strerror(errno));
    bool regular = fstat(file, &status) == 0 && S_ISREG(status.st_mode);
    size_t size = regular ? (size_t)status.st_size : 0;
    char *text = allocate(size + 1, 1);
    bool whole = regular && read(file, text, size) == (ssize_t)size;
    close(file);
    json_error_t fault;
    blank_non_numbers(text);
    replace_lone_surrogates(text);
    size_t mark = starts_with(text, "\xEF\xBB\xBF") ? 3 : 0;
    notebook->document =
        json_loadb(text + mark, size - mark, JSON_ALLOW_NUL | JSON_DECODE_INT_AS_REAL, &fault);
    free(text);
    if (!whole)
        return FAIL(error, "%s is not a notebook: it is no regular file that can be read", path);
    return notebook->document ||
           FAIL(error, "%s is not a notebook: its JSON breaks at line %d: %s", path, fault.line, fault.text);
}

static void locate(struct notebook *notebook, const char *path)
{
    char folder[PATH_MAX], here[PATH_MAX];
    const char *base = basename(path);
    if (!realpath(arena_format(&notebook->arena, "%.*s.", (int)(base - path), path), folder))
        snprintf(folder, sizeof folder, ".");
    notebook->folder = arena_format(&notebook->arena, "%s", folder);
    notebook->name = notebook->path =
        arena_format(&notebook->arena, "%s/%s", strcmp(folder, "/") == 0 ? "" : folder, base);
    if (getcwd(here, sizeof here) && starts_with(notebook->path, here) && notebook->path[strlen(here)] == '/')
        notebook->name += strlen(here) + 1;
}

/* A source is one string, or a list of its lines. NULL if it is neither. */
static const char *join_source(struct arena *arena, const json_t *source)
{
    if (!json_is_array(source))
        return json_string_value(source);
    size_t size = 1;
    for (size_t i = 0; i < json_array_size(source); i++) {
        if (!json_is_string(json_array_get(source, i)))
            return NULL;
        size += json_string_length(json_array_get(source, i));
    }
    char *text = arena_allocate(arena, size, 1), *end = text;
    for (size_t i = 0; i < json_array_size(source); i++)
        end = stpcpy(end, json_string_value(json_array_get(source, i)));
    return text;
}

static bool add_cell(struct notebook *notebook, const json_t *entry, size_t number, struct error *error)
{
    const char *type = json_string_value(json_object_get(entry, "cell_type"));
    if (!type)
        return FAIL(error, "%s is malformed: cell %zu has no cell_type", notebook->name, number);
    if (strcmp(type, "code") != 0)
        return true;
    struct code_cell cell = {.text = join_source(&notebook->arena, json_object_get(entry, "source")),
                             .metadata = json_object_get(entry, "metadata")};
    if (!cell.text)
        return FAIL(error, "%s is malformed: the source of cell %zu is not text", notebook->name, number);
    /* The cell magic gathers cells that have their names from elsewhere. */
    cell.name = json_string_value(json_object_get(json_object_get(cell.metadata, "ndbisect"), "name"));
    if (!file_is_cell(cell.name))
        cell.name = arena_format(&notebook->arena, "%s" CELL_SEPARATOR "%zu", notebook->name, number);
    cell.checksum = crc32(0, (const unsigned char *)cell.text, (unsigned)strlen(cell.text));
    LIST_ADD(notebook->cells, cell);
    return true;
}

bool notebook_read(struct notebook *notebook, const char *path, struct error *error)
{
    if (!load(notebook, path, error))
        return false;
    locate(notebook, path);
    const json_t *cells = json_object_get(notebook->document, "cells");
    if (!cells && json_object_get(notebook->document, "worksheets"))
        return FAIL(error,
                    "%s has a format from before 2015: convert it with `jupyter nbconvert --to notebook`",
                    path);
    if (!json_is_array(cells))
        return FAIL(error, "%s is not a notebook: it has no list of cells", path);
    for (size_t i = 0; i < json_array_size(cells); i++)
        if (!add_cell(notebook, json_array_get(cells, i), i + 1, error))
            return false;
    return true;
}

void notebook_free(struct notebook *notebook)
{
    json_decref(notebook->document);
    free(notebook->cells.items);
    arena_free(&notebook->arena);
}
