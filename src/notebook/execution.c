/* Runs a notebook through python/ndbisect/_cells.py. The runner gets the cells, and not the notebook, whose
 * outputs would otherwise count as data that the run read. */
#include "launcher/launcher.h"
#include "notebook/notebook.h"
#include "report/json.h"
#include "trace/writer.h"

#include <errno.h>
#include <sys/mman.h>
#include <unistd.h>

enum {
    MOST_NOTEBOOKS = 64,
    FAILURE_SIZE = 1024
};

static void add_if_notebook(struct execution *execution, const char *path)
{
    struct notebook notebook = {0};
    struct error ignored;
    if (is_notebook(path) && execution->notebooks.count < MOST_NOTEBOOKS &&
        notebook_read(&notebook, path, &ignored))
        LIST_ADD(execution->notebooks, notebook);
    else
        notebook_free(&notebook);
}

void execution_add_notebooks(struct execution *execution, const char *word)
{
    static const char separators[] = " \t\n;&|'\"=";
    add_if_notebook(execution, word);
    if (!strpbrk(word, separators) || !strstr(word, ".ipynb"))
        return;
    /* As in `sh -c 'jupyter execute nb.ipynb'`. */
    char *copy = strdup(word), *rest;
    for (char *part = copy ? strtok_r(copy, separators, &rest) : NULL; part;
         part = strtok_r(NULL, separators, &rest))
        add_if_notebook(execution, part);
    free(copy);
}

static bool write_request(struct execution *execution, const struct notebook *notebook, struct error *error)
{
    int file = memfd_create("cells", MFD_CLOEXEC);
    if (file < 0 || !(execution->channel = fdopen(file, "r+")))
        return FAIL(error, "cannot pass on the cells of %s: %s", notebook->name, strerror(errno));
    json_t *cells = json_array();
    for (size_t i = 0; i < notebook->cells.count; i++) {
        const struct code_cell *cell = &notebook->cells.items[i];
        json_array_append_new(cells, json_pack("{so so sO?}", "name", json_text(cell->name), "text",
                                               json_text(cell->text), "metadata", cell->metadata));
    }
    json_t *request =
        json_pack("{so sO?}", "cells", cells, "metadata", json_object_get(notebook->document, "metadata"));
    bool written =
        json_dumpf(request, execution->channel, JSON_ENSURE_ASCII) == 0 && fflush(execution->channel) == 0;
    json_decref(request);
    execution->request_size = ftell(execution->channel);
    return written || FAIL(error, "cannot pass on the cells of %s: %s", notebook->name, strerror(errno));
}

static bool prepare_runner(struct execution *execution, char *const *command, struct error *error)
{
    LIST_ADD(execution->notebooks, (struct notebook){0});
    struct notebook *notebook = execution->notebooks.items;
    struct kernel *kernel = &execution->kernel;
    char package[PATH_MAX];
    if (!notebook_read(notebook, command[0], error))
        return false;
    if (notebook->cells.count == 0)
        return FAIL(error, "%s has no code cells", command[0]);
    for (char *const *word = command + 1; *word; word++)
        if (**word == '-' || !strchr(*word, '='))
            return FAIL(error, "a notebook takes parameters as NAME=VALUE, not '%s'", *word);
    if (!kernel_find(notebook, kernel, error) || !python_package_find(package, error) ||
        !write_request(execution, notebook, error))
        return false;
    LIST_ADD(kernel->words, arena_format(&notebook->arena, "%s/ndbisect/_cells.py", package));
    LIST_ADD(kernel->words,
             arena_format(&notebook->arena, "/proc/%d/fd/%d", (int)getpid(), fileno(execution->channel)));
    LIST_ADD(kernel->words, (char *)notebook->path);
    while (*++command)
        LIST_ADD(kernel->words, *command);
    LIST_ADD(kernel->words, NULL);
    execution->command = kernel->words.items;
    return true;
}

bool execution_prepare(struct execution *execution, char *const *command, struct error *error)
{
    execution->command = command;
    if (is_notebook(command[0]))
        return prepare_runner(execution, command, error);
    while (*++command)
        execution_add_notebooks(execution, *command);
    return true;
}

/* Jupyter puts the environment's values in place of $NAME and ${NAME}. */
static const char *substitute(struct arena *arena, const char *text)
{
    static const char letters[] = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_";
    const char *done = "";
    for (const char *sign; (sign = strchr(text, '$'));) {
        bool braced = sign[1] == '{';
        const char *name = sign + 1 + braced;
        size_t length = strspn(name, letters);
        const char *value =
            braced && name[length] != '}' ? NULL : getenv(arena_format(arena, "%.*s", (int)length, name));
        done = arena_format(arena, "%s%.*s%s", done, (int)(sign - text), text, value ? value : "$");
        text = value ? name + length + braced : sign + 1 + (sign[1] == '$');
    }
    return arena_format(arena, "%s%s", done, text);
}

void execution_set_environment(const struct execution *execution)
{
    struct arena arena = {0};
    const char *name;
    json_t *value;
    json_object_foreach(execution->kernel.variables, name, value) if (json_is_string(value))
        setenv(name, substitute(&arena, json_string_value(value)), true);
    arena_free(&arena);
}

void execution_store(struct execution *execution, const char *launch_path)
{
    LIST(struct note) notes = {0};
    char failure[FAILURE_SIZE] = "";
    for (size_t i = 0; i < execution->notebooks.count; i++) {
        struct notebook *notebook = &execution->notebooks.items[i];
        for (const struct code_cell *cell = notebook->cells.items;
             cell && cell < notebook->cells.items + notebook->cells.count; cell++)
            LIST_ADD(notes, (struct note){arena_format(&notebook->arena, "cell.%s", cell->name),
                                          cell_note(&notebook->arena, cell)});
    }
    if (execution->channel) {
        LIST_ADD(notes, (struct note){"launch.notebook", execution->notebooks.items->name});
        if (pread(fileno(execution->channel), failure, sizeof failure - 1, execution->request_size) > 0)
            LIST_ADD(notes, (struct note){"launch.failure", failure});
    }
    struct writer *writer = notes.count ? writer_reopen(launch_path) : NULL;
    if (writer) {
        writer_add_notes(writer, notes.items, notes.count);
        writer_free(writer);
    }
    free(notes.items);
}

void execution_free(struct execution *execution)
{
    for (size_t i = 0; i < execution->notebooks.count; i++)
        notebook_free(&execution->notebooks.items[i]);
    free(execution->notebooks.items);
    free(execution->kernel.words.items);
    json_decref(execution->kernel.variables);
    if (execution->channel)
        fclose(execution->channel);
}
