#include "job/recipes.h"
#include "launcher/launcher.h"
#include "packaging/places.h"
#include "util/folders.h"
#include "util/hash.h"

#include <errno.h>
#include <inttypes.h>
#include <libgen.h>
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

/* Puts it beside the recipes, under a name that is this installation's alone. */
static bool make_link(const char *library, bool (*find_recipes)(char path[PATH_MAX]), char link[PATH_MAX])
{
    char recipes[PATH_MAX], target[PATH_MAX];
    if (!find_recipes(recipes) || !preload_can_name(recipes))
        return false;
    snprintf(link, PATH_MAX, "%s/links/%016" PRIx64 "/libndbisect.so", dirname(recipes),
             hash_text(0, library));
    return make_parents(link, 0700) && (symlink(library, link) == 0 || errno == EEXIST) &&
           realpath(link, target) && strcmp(target, library) == 0;
}

bool library_find_for_preload(char path[PATH_MAX], struct error *error)
{
    char link[PATH_MAX];
    if (!library_find(path, error))
        return false;
    if (!preload_can_name(path) &&
        (make_link(path, recipes_directory, link) || make_link(path, recipes_spare_directory, link)))
        stpcpy(path, link);
    return true;
}
