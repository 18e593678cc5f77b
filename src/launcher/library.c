#include "launcher/launcher.h"
#include "packaging/places.h"
#include "util/hash.h"

#include <stdlib.h>
#include <unistd.h>

struct part {
    const char *name;
    const char *built, *moved; /* its folder from the command's, in a build and in an installation */
    const char *installed;
};

static bool find_part(const struct part *part, char path[PATH_MAX], struct error *error)
{
    char folder[PATH_MAX], candidates[3][2 * PATH_MAX];
    if (!realpath("/proc/self/exe", folder))
        folder[0] = '\0';
    char *slash = strrchr(folder, '/');
    *(slash ? slash : folder) = '\0';
    snprintf(candidates[0], sizeof candidates[0], "%s/%s/%s", folder, part->built, part->name);
    snprintf(candidates[1], sizeof candidates[1], "%s/%s/%s", folder, part->moved, part->name);
    snprintf(candidates[2], sizeof candidates[2], "%s/%s", part->installed, part->name);
    for (size_t i = 0; i < COUNT_OF(candidates); i++)
        if (realpath(candidates[i], path) && access(path, R_OK) == 0)
            return true;
    return FAIL(error, "cannot find %s in %s or %s/%s: install ndbisect again", part->name, folder, folder,
                part->moved);
}

static bool find_folder_of(const struct part *part, char path[PATH_MAX], struct error *error)
{
    if (!find_part(part, path, error))
        return false;
    *strrchr(path, '/') = '\0';
    return true;
}

bool library_find(char path[PATH_MAX], struct error *error)
{
    if (!RECORDS)
        return FAIL(error, "programs can be traced on x86-64 only; on " MACHINE
                           ", `diff` and `show` read the traces that were made there");
    return find_part(&(struct part){"libndbisect.so", ".", LIBRARY_FROM_BINDIR, LIBRARY_FOLDER}, path, error);
}

bool python_package_find(char path[PATH_MAX], struct error *error)
{
    return find_folder_of(&(struct part){"ndbisect", "python", PYTHON_FROM_BINDIR, PYTHON_FOLDER}, path,
                          error);
}

bool header_find(char path[PATH_MAX], struct error *error)
{
    return find_folder_of(&(struct part){"ndbisect.h", "include", HEADER_FROM_BINDIR, HEADER_FOLDER}, path,
                          error);
}

bool preload_can_name(const char *path)
{
    return !strpbrk(path, " :$");
}
