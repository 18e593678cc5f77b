/* Makes the folders on the way to a path. The preloaded library may use this: it is async-signal-safe. */
#pragma once

#include <errno.h>
#include <limits.h>
#include <stdbool.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

/* All but the path's last part. Sets errno if it fails. */
static inline bool make_parents(const char *path, mode_t mode)
{
    char parent[PATH_MAX];
    if (strlen(path) >= sizeof parent) {
        errno = ENAMETOOLONG;
        return false;
    }
    stpcpy(parent, path);
    for (char *slash = parent; *slash && (slash = strchr(slash + 1, '/')) && slash[1];) {
        *slash = '\0';
        if (access(parent, F_OK) != 0 && mkdir(parent, mode) != 0 && errno != EEXIST)
            return false;
        *slash = '/';
    }
    return true;
}
