/* Finds the Python of a notebook's kernelspec, in the folders where Jupyter would look. */
#include "job/variables.h"
#include "launcher/launcher.h"
#include "notebook/notebook.h"
#include "report/terminal.h"
#include "util/hash.h"
#include "util/text.h"

#include <strings.h>

struct search {
    struct notebook *notebook;
    struct kernel *kernel;
    const char *name;
    const char *absent; /* the program of a kernelspec, if it is gone */
};

/* The installation that a program on PATH belongs to, or NULL. */
static const char *prefix_of(struct arena *arena, const char *program)
{
    char path[PATH_MAX];
    return program_find(program, path) ? arena_format(arena, "%.*s..", (int)(basename(path) - path), path)
                                       : NULL;
}

static const char *word_at(struct arena *arena, const json_t *words, size_t index, const char *folder)
{
    static const char own_folder[] = "{resource_dir}";
    const char *word = json_string_value(json_array_get(words, index)), *at = strstr(word, own_folder);
    return at ? arena_format(arena, "%.*s%s%s", (int)(at - word), word, folder, at + strlen(own_folder))
              : arena_format(arena, "%s", word);
}

/* The words before `-m ipykernel_launcher` start Python; a bare name means that of the installation. */
static void take_words(struct search *search, const json_t *words, const char *folder, const char *prefix)
{
    struct arena *arena = &search->notebook->arena;
    char path[PATH_MAX];
    size_t count = 0;
    for (const char *word;
         (word = json_string_value(json_array_get(words, count))) && strcmp(word, "-m") != 0;)
        count++;
    if (count == 0)
        return;
    const char *program = word_at(arena, words, 0, folder);
    bool bare = starts_with(program, "python") && !strchr(program, '/');
    if (count == json_array_size(words)) {
        count = starts_with(basename(program), "python");
        search->absent = count ? NULL : program;
    }
    if (bare)
        program = prefix ? arena_format(arena, "%s/bin/%s", prefix, program) : program;
    if (!program_find(program, path)) {
        search->absent = bare ? NULL : program;
        return;
    }
    for (size_t i = 0; i < count; i++)
        LIST_ADD(search->kernel->words, (char *)(i ? word_at(arena, words, i, folder) : program));
}

/* Returns whether the kernelspec is in that folder of Jupyter's data. */
static bool look_in(struct search *search, const char *folder, const char *rest, const char *prefix)
{
    if (!folder || !*folder)
        return false;
    struct arena *arena = &search->notebook->arena;
    const char *own = arena_format(arena, "%s%s/kernels/%s", folder, rest, search->name);
    json_t *spec = json_load_file(arena_format(arena, "%s/kernel.json", own), 0, NULL);
    if (!spec)
        return false;
    take_words(search, json_object_get(spec, "argv"), own, prefix);
    search->kernel->variables = json_incref(json_object_get(spec, "env"));
    json_decref(spec);
    return true;
}

static bool look_for_spec(struct search *search)
{
    struct arena *arena = &search->notebook->arena;
    for (const char *at = getenv("JUPYTER_PATH"); at && *at; at += strcspn(at, ":"), at += *at == ':')
        if (look_in(search, arena_format(arena, "%.*s", (int)strcspn(at, ":"), at), "", NULL))
            return true;
    const char *python = prefix_of(arena, "python3"), *jupyter = prefix_of(arena, "jupyter");
    /* An active environment comes before the user's own kernels, and any other after them. */
    const char *active = getenv("VIRTUAL_ENV") || getenv("CONDA_PREFIX") ? python : NULL;
    const struct {
        const char *folder, *rest, *prefix;
    } places[] = {
        {active, "/share/jupyter", active},    {getenv("JUPYTER_DATA_DIR"), ""},
        {getenv("XDG_DATA_HOME"), "/jupyter"}, {getenv("HOME"), "/.local/share/jupyter"},
        {python, "/share/jupyter", python},    {jupyter, "/share/jupyter", jupyter},
        {"/usr/local", "/share/jupyter"},      {"/usr", "/share/jupyter"},
    };
    for (size_t i = 0; i < COUNT_OF(places); i++)
        if (look_in(search, places[i].folder, places[i].rest, places[i].prefix))
            return true;
    return false;
}

static const char *metadata_text(const struct notebook *notebook, const char *section, const char *key)
{
    return json_string_value(
        json_object_get(json_object_get(json_object_get(notebook->document, "metadata"), section), key));
}

static bool use_python(struct search *search, const char *python)
{
    char path[PATH_MAX];
    if (program_find(python, path))
        LIST_ADD(search->kernel->words, arena_format(&search->notebook->arena, "%s", path));
    return search->kernel->words.count > 0;
}

bool kernel_find(struct notebook *notebook, struct kernel *kernel, struct error *error)
{
    struct search search = {notebook, kernel, metadata_text(notebook, "kernelspec", "name")};
    const char *language = metadata_text(notebook, "kernelspec", "language"),
               *chosen = getenv(VARIABLE_PYTHON);
    language = language ? language : metadata_text(notebook, "language_info", "name");
    if (language && *language && !strcasestr(language, "python"))
        return FAIL(error, "%s is in %s, and only Python notebooks run directly: trace `jupyter execute %s`",
                    notebook->name, language, notebook->name);
    if (chosen && *chosen)
        return use_python(&search, chosen) ||
               FAIL(error, VARIABLE_PYTHON " is %s, which cannot be run", chosen);
    if (!search.name || !*search.name || strchr(search.name, '/'))
        search.name = "python3";
    bool found = look_for_spec(&search);
    if (kernel->words.count > 0)
        return true;
    if (!use_python(&search, "python3") && !use_python(&search, "python"))
        return FAIL(error,
                    "%s needs Python, but neither its kernel '%s' nor a python3 on PATH was found: "
                    "set " VARIABLE_PYTHON " to one",
                    notebook->name, search.name);
    if (search.absent)
        print_message("the kernel '%s' starts %s, which is no Python that can be run; using %s", search.name,
                      search.absent, kernel->words.items[0]);
    else if (!found && strcmp(search.name, "python3") != 0)
        print_message("the kernel '%s' is not installed; using %s", search.name, kernel->words.items[0]);
    return true;
}
