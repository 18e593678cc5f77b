/* Puts the library and its variables back into environments that have lost them, as after `env -i` or in
 * `LD_PRELOAD=libtcmalloc.so python`. */
#include "job/variables.h"
#include "runtime/accesses.h"
#include "runtime/pinned.h"
#include "runtime/runtime.h"
#include "util/text.h"

#include <dlfcn.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define PRELOAD "LD_PRELOAD="
#define PRELOAD_SEPARATORS ": "

enum {
    MAX_VARIABLES = 32
};

static const char *library; /* NULL unless this process is traced, pinned or under a journal */
static const char *mark;    /* the entry by which an environment is known to have the variables */
static char *variables[MAX_VARIABLES];
static size_t variable_count;

struct survey {
    size_t count;
    const char *preload;
    bool has_settings, has_library;
};

void environment_set(const char *name, const char *value)
{
    /* Bash has a setenv of its own, which does not work before its main. */
    int (*set)(const char *, const char *, int) = dlsym(RTLD_NEXT, "setenv");
    set(name, value, true);
}

/* A relative path would lead nowhere in a child that starts in another directory. */
static void make_library_absolute(void)
{
    static char absolute[PATH_MAX];
    const char *preload = getenv("LD_PRELOAD"), *relative = library;
    if (!realpath(relative, absolute) || strpbrk(absolute, PRELOAD_SEPARATORS "$"))
        return;
    library = absolute;
    for (const char *at = preload; at && *at; at += strspn(at, PRELOAD_SEPARATORS)) {
        size_t length = strcspn(at, PRELOAD_SEPARATORS);
        char *changed;
        if (length == strlen(relative) && starts_with(at, relative) &&
            asprintf(&changed, "%.*s%s%s", (int)(at - preload), preload, absolute, at + length) >= 0) {
            environment_set("LD_PRELOAD", changed);
            free(changed);
            return;
        }
        at += length;
    }
}

void environment_start(void)
{
    Dl_info self;
    mark = settings.traced      ? VARIABLE_OUT "="
           : pinned_at_all()    ? VARIABLE_PIN "="
           : changes_are_kept() ? VARIABLE_JOURNAL "="
                                : NULL;
    if (!mark || !dladdr(&library, &self))
        return;
    library = self.dli_fname;
    if (library[0] != '/')
        make_library_absolute();
    for (char **entry = environ; *entry && variable_count < MAX_VARIABLES; entry++)
        if (starts_with(*entry, VARIABLE_PREFIX) && (variables[variable_count] = strdup(*entry)))
            variable_count++;
}

static struct survey survey_of(char *const environment[])
{
    struct survey survey = {.preload = ""};
    for (; environment && environment[survey.count]; survey.count++) {
        const char *entry = environment[survey.count];
        survey.has_settings |= starts_with(entry, mark);
        if (starts_with(entry, PRELOAD))
            survey.preload = entry + strlen(PRELOAD);
    }
    survey.has_library = strstr(survey.preload, library) || strstr(survey.preload, "libndbisect.so");
    return survey;
}

static size_t list_length(const struct survey *survey)
{
    return survey->count + variable_count + 2;
}

size_t environment_room(char *const environment[])
{
    if (!library)
        return 0;
    struct survey survey = survey_of(environment);
    if (survey.has_settings && survey.has_library)
        return 0;
    return list_length(&survey) * sizeof(char *) + sizeof PRELOAD + strlen(survey.preload) + 1 +
           strlen(library);
}

char **environment_complete(char *const environment[], void *room, char ***added)
{
    struct survey survey = survey_of(environment);
    char **list = room, **end = list;
    for (size_t i = 0; i < survey.count; i++)
        if (survey.has_library || !starts_with(environment[i], PRELOAD))
            *end++ = environment[i];
    *added = end;
    for (size_t i = 0; i < variable_count && !survey.has_settings; i++)
        *end++ = variables[i];
    if (!survey.has_library) {
        *end = (char *)(list + list_length(&survey));
        stpcpy(stpcpy(stpcpy(stpcpy(*end++, PRELOAD), survey.preload), *survey.preload ? ":" : ""), library);
    }
    *end = NULL;
    return list;
}
