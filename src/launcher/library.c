#include "config.h"
#include "launcher/launcher.h"
#include "util/hash.h"

#include <stdlib.h>
#include <unistd.h>

#define LIBRARY "libndbisect.so"

static bool find_part(const char *name, const char *from_bindir, const char *installed, char path[PATH_MAX],
                      struct error *error)
{
    char folder[PATH_MAX], candidates[3][2 * PATH_MAX];
    if (!realpath("/proc/self/exe", folder))
        folder[0] = '\0';
    char *slash = strrchr(folder, '/');
    *(slash ? slash : folder) = '\0';
    /* The second holds wherever an installation has been moved. */
    snprintf(candidates[0], sizeof candidates[0], "%s/%s", folder, name);
    snprintf(candidates[1], sizeof candidates[1], "%s/%s/%s", folder, from_bindir, name);
    snprintf(candidates[2], sizeof candidates[2], "%s/%s", installed, name);
    for (size_t i = 0; i < COUNT_OF(candidates); i++)
        if (realpath(candidates[i], path) && access(path, R_OK) == 0)
            return true;
    return FAIL(error, "cannot find %s in %s or %s: install ndbisect again", name, folder, installed);
}

bool library_find(char path[PATH_MAX], struct error *error)
{
    return find_part(LIBRARY, LIBDIR_FROM_BINDIR, LIBDIR, path, error);
}

bool python_package_find(char path[PATH_MAX], struct error *error)
{
    if (!find_part("python/ndbisect", DATADIR_FROM_BINDIR, DATADIR, path, error))
        return false;
    *strrchr(path, '/') = '\0';
    return true;
}
