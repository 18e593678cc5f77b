/* Which paths are a program's data, and how much of one a trace may hold. */
#include "job/variables.h"
#include "probes/python/intern.h"
#include "system.h"
#include "util/hash.h"
#include "util/text.h"

#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

static const char *const system_folders[] = {
    "/proc",
    "/sys",
    "/dev",
    "/etc",
    "/run",
    "/var/run",
    "/lib",
    "/lib64",
    "/usr/lib",
    "/usr/lib64",
    "/usr/local/lib",
    "/usr/share/zoneinfo",
    "/usr/share/locale",
    "/usr/share/fonts",
};

static const char *const library_parts[] = {
    "/site-packages",  "/dist-packages",    "/lib/python", "__pycache__",    ".so.",
    "/torchinductor_", "/compiler-caches/", "/ompi.",      "/share/openmpi", "/share/pmix"};

static const char *const code_endings[] = {".py", ".pyc", ".so", ".ndt", ".mo", ".pem", ".key", ".lock"};

static char start_directory[PATH_MAX], run_value[NAME_MAX];

void paths_start(void)
{
    const char *run = getenv(VARIABLE_RUN);
    if (run && strlen(run) >= strlen("{run}"))
        snprintf(run_value, sizeof run_value, "%s", run);
    if (!getcwd(start_directory, sizeof start_directory))
        start_directory[0] = '\0';
}

static const char *within(const char *path, const char *folder)
{
    size_t length = strlen(folder);
    if (length < 2 || strncmp(path, folder, length) != 0)
        return NULL;
    return path[length] == '/' ? path + length + 1 : path[length] ? NULL : ".";
}

/* Credentials live in such places as ~/.ssh and .env. */
static bool hidden(const char *path)
{
    for (const char *part = path; *part; part += strcspn(part, "/"), part += *part == '/')
        if (part[0] == '.' && strspn(part, ".") != strcspn(part, "/") && !starts_with(part, ".cache/"))
            return true;
    return false;
}

bool path_is_data(const char *path)
{
    const char *local = path[0] == '/' ? within(path, start_directory) : path, *ending = strrchr(path, '.');
    for (size_t i = 0; !local && i < COUNT_OF(system_folders); i++)
        if (path[1] == system_folders[i][1] && within(path, system_folders[i]))
            return false;
    for (size_t i = 0; ending && i < COUNT_OF(code_endings); i++)
        if (strcmp(ending, code_endings[i]) == 0)
            return false;
    for (size_t i = 0; i < COUNT_OF(library_parts); i++)
        if (strstr(path, library_parts[i]))
            return false;
    return !hidden(local ? local : path);
}

/* What {run} stood for is no difference between two runs. */
static const char *intern_path(const char *path)
{
    char *general = *run_value ? malloc(strlen(path) + 1) : NULL, *end = general;
    if (!general)
        return intern_text(path);
    for (const char *at; (at = strstr(path, run_value)); path = at + strlen(run_value))
        end = stpcpy(mempcpy(end, path, (size_t)(at - path)), "{run}");
    stpcpy(end, path);
    const char *interned = intern_text(general);
    free(general);
    return interned;
}

const char *path_for_trace(const char *path)
{
    const char *local = path[0] == '/' ? within(path, start_directory) : path;
    if (local)
        return intern_path(starts_with(local, "./") && local[2] ? local + 2 : local);
    const char *last = path + strlen(path);
    while (last > path + 1 && last[-1] == '/')
        last--;
    while (last[-1] != '/')
        last--;
    char name[NAME_MAX + sizeof ".../"];
    snprintf(name, sizeof name, ".../%.*s", (int)strcspn(last, "/"), last);
    return intern_path(name);
}
