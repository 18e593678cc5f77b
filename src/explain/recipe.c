#include "explain/recipe.h"

#include "job/recipes.h"
#include "job/variables.h"
#include "util/hash.h"
#include "util/text.h"
#include "util/words.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

enum {
    LARGEST_RECIPE = 16 << 20
};

/* They belong to one recording, and a rerun gets its own. */
static const char *const recording_variables[] = {VARIABLE_JOURNAL, VARIABLE_RUN,     VARIABLE_OUT,
                                                  VARIABLE_LAUNCH,  VARIABLE_ROOT,    VARIABLE_STEPS,
                                                  VARIABLE_SKETCH,  VARIABLE_JOB,     VARIABLE_REPLAY,
                                                  VARIABLE_PIN,     VARIABLE_CAPTURE, VARIABLE_CAPTURE_SIZE};

static const char *value_of(const char *entry, const char *name)
{
    size_t length = strlen(name);
    return strncmp(entry, name, length) == 0 && entry[length] == '=' ? entry + length + 1 : NULL;
}

static size_t count_words(char *const *words)
{
    size_t count = 0;
    while (words[count])
        count++;
    return count;
}

struct recipe *recipe_copy(struct arena *arena, const struct recipe *recipe)
{
    return arena_copy(arena, recipe, sizeof *recipe);
}

/* The last one stands. */
const char *recipe_variable(const struct recipe *recipe, const char *name)
{
    const char *value = NULL;
    for (char *const *entry = recipe->environment; *entry; entry++)
        value = value_of(*entry, name) ? value_of(*entry, name) : value;
    return value;
}

const struct recipe *recipe_with_variable(struct arena *arena, const struct recipe *recipe, const char *name,
                                          const char *value)
{
    const char *present = recipe_variable(recipe, name);
    if (texts_equal(present, value))
        return recipe;
    struct recipe *changed = recipe_copy(arena, recipe);
    char **end = arena_allocate(arena, count_words(recipe->environment) + 2, sizeof *end);
    changed->environment = end;
    for (char *const *entry = recipe->environment; *entry; entry++)
        if (!value_of(*entry, name))
            *end++ = *entry;
    if (value)
        *end = arena_format(arena, "%s=%s", name, value);
    return changed;
}

const struct recipe *recipe_with_pin(struct arena *arena, const struct recipe *recipe, const char *pin)
{
    struct recipe *changed = recipe_copy(arena, recipe);
    size_t name_length = strcspn(pin, "=");
    changed->pins = NULL;
    for (const char *at = recipe->pins; at && *at; at += strcspn(at, ","), at += *at == ',')
        if (strcspn(at, "=,") != name_length || strncmp(at, pin, name_length) != 0)
            changed->pins =
                words_join(arena, changed->pins, ",", arena_format(arena, "%.*s", (int)strcspn(at, ","), at));
    changed->pins = words_join(arena, changed->pins, ",", pin);
    return changed;
}

static const char *other_preloads(struct arena *arena, const char *list)
{
    const char *kept = NULL;
    char *rest, *copy = arena_format(arena, "%s", list ? list : "");
    for (char *name = strtok_r(copy, ": ", &rest); name; name = strtok_r(NULL, ": ", &rest))
        if (!strstr(name, "libndbisect.so"))
            kept = words_join(arena, kept, ":", name);
    return kept;
}

static const struct recipe *detach(struct arena *arena, struct recipe *whole)
{
    whole->replay = recipe_variable(whole, VARIABLE_REPLAY);
    whole->pins = recipe_variable(whole, VARIABLE_PIN);
    const struct recipe *recipe = recipe_with_variable(
        arena, whole, "LD_PRELOAD", other_preloads(arena, recipe_variable(whole, "LD_PRELOAD")));
    for (size_t i = 0; i < COUNT_OF(recording_variables); i++)
        recipe = recipe_with_variable(arena, recipe, recording_variables[i], NULL);
    return recipe;
}

const struct recipe *recipe_here(struct arena *arena, char *const *command)
{
    char directory[PATH_MAX];
    const struct recipe recipe = {
        .command = command,
        .environment = arena_copy(arena, environ, (count_words(environ) + 1) * sizeof *environ),
        .directory = arena_format(arena, "%s", getcwd(directory, sizeof directory) ? directory : "."),
    };
    return detach(arena, recipe_copy(arena, &recipe));
}

/* Without the launcher, every command of a shell makes a launch, and most record nothing. */
static const struct trace_file *only_launch(const struct trace *trace, struct error *error)
{
    const struct trace_file *found = NULL;
    size_t count = 0;
    for (size_t i = 0; i < trace->launches.count; i++) {
        bool records = false;
        for (size_t j = 0; j < trace->processes.count; j++)
            records |= launch_owns(&trace->launches.items[i], &trace->processes.items[j]);
        found = records ? &trace->launches.items[i] : found;
        count += records;
    }
    if (count != 1)
        error_set(error, "%s was recorded by %zu separate launches, which ndbisect cannot start", trace->path,
                  count);
    return count == 1 ? found : NULL;
}

/* Only a file that nobody else can have written is trusted with a command. */
static char *read_private(struct arena *arena, const char *path, size_t *size)
{
    struct stat status;
    char *text = NULL;
    int file = open(path, O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC);
    if (file < 0)
        return NULL;
    if (fstat(file, &status) == 0 && S_ISREG(status.st_mode) && status.st_uid == geteuid() &&
        !(status.st_mode & (S_IWGRP | S_IWOTH)) && status.st_size < LARGEST_RECIPE) {
        *size = (size_t)status.st_size;
        text = arena_allocate(arena, *size + 1, 1);
        text = read(file, text, *size) == status.st_size ? text : NULL;
    }
    close(file);
    return text;
}

static char **find_entries(struct arena *arena, char *text, size_t size, const char *key)
{
    size_t count = 0;
    for (const char *entry = text; entry < text + size; entry += strlen(entry) + 1)
        count += value_of(entry, key) != NULL;
    char **values = arena_allocate(arena, count + 1, sizeof *values), **end = values;
    for (char *entry = text; entry < text + size; entry += strlen(entry) + 1)
        if (value_of(entry, key))
            *end++ = entry + strlen(key) + 1;
    return values;
}

static double find_number(struct arena *arena, char *text, size_t size, const char *key)
{
    const char *value = *find_entries(arena, text, size, key);
    return value ? strtod(value, NULL) : 0;
}

const struct recipe *recipe_load(struct arena *arena, const struct trace *trace, struct error *error)
{
    char path[PATH_MAX], this_host[HOST_NAME_SIZE];
    size_t size = 0;
    const struct trace_file *launch = only_launch(trace, error);
    if (!launch)
        return NULL;
    const char *id = file_note(launch, RECIPE_NOTE);
    char *text = id && recipes_path(path, id) ? read_private(arena, path, &size) : NULL;
    const char *host = text ? *find_entries(arena, text, size, "host") : NULL;
    host_name(this_host);
    if (!host || strcmp(host, this_host) != 0) {
        error_set(
            error,
            id ? "%s was recorded by another user or on another machine, and such a command is never run"
               : "%s was recorded without what a rerun needs: by an earlier ndbisect, or with no room in "
                 "XDG_STATE_HOME (by default ~/.local/state)",
            trace->path);
        return NULL;
    }
    const struct recipe recipe = {
        .id = id,
        .command = find_entries(arena, text, size, "word"),
        .environment = find_entries(arena, text, size, "variable"),
        .directory = *find_entries(arena, text, size, "directory"),
        .input = *find_entries(arena, text, size, "input"),
        .steps = (long)find_number(arena, text, size, "steps"),
        .cpus = (int)find_number(arena, text, size, "cpus"),
        .piped = *find_entries(arena, text, size, "piped") != NULL,
        .seconds = find_number(arena, text, size, "seconds"),
    };
    if (!recipe.command[0] || !recipe.directory) {
        error_set(error, "%s, which says how to rerun %s, is damaged", path, trace->path);
        return NULL;
    }
    char version[INPUT_VERSION_SIZE];
    struct stat input;
    const char *traced_version = *find_entries(arena, text, size, "input_version");
    if (traced_version && recipe.input && stat(recipe.input, &input) == 0 &&
        strcmp(traced_version, recipes_input_version(version, &input)) != 0) {
        error_set(error, "%s, the standard input of %s, has changed since", recipe.input, trace->path);
        return NULL;
    }
    return detach(arena, recipe_copy(arena, &recipe));
}

const char *recipe_command(struct arena *arena, const struct recipe *recipe)
{
    const char *text = NULL;
    for (char *const *word = recipe->command; *word; word++)
        text = words_join(arena, text, " ", words_quote(arena, *word));
    return text;
}
