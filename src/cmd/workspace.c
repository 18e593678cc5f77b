#include "cmd/workspace.h"

#include "util/folders.h"
#include "util/tree.h"

#include <dirent.h>
#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

static bool check_empty(const char *path, struct error *error)
{
    DIR *directory = opendir(path);
    if (!directory)
        return FAIL(error, "cannot record into %s: %s", path, strerror(errno));
    const struct dirent *entry;
    while ((entry = readdir(directory)) &&
           (strcmp(entry->d_name, ".") == 0 || strcmp(entry->d_name, "..") == 0))
        continue;
    bool empty = !entry;
    closedir(directory);
    return empty || FAIL(error, "cannot record into %s: it is not empty", path);
}

bool workspace_open(struct workspace *workspace, const char *directory, struct error *error)
{
    const char *temporary = getenv("TMPDIR");
    workspace->temporary = !directory;
    if (!directory) {
        temporary = temporary && *temporary ? temporary : "/tmp";
        snprintf(workspace->path, sizeof workspace->path, "%s/ndbisect-XXXXXX", temporary);
        return mkdtemp(workspace->path) ||
               FAIL(error, "cannot make a directory in %s: %s", temporary, strerror(errno));
    }
    if (snprintf(workspace->path, sizeof workspace->path, "%s", directory) >= (int)sizeof workspace->path)
        return FAIL(error, "cannot record into that directory: %s", strerror(ENAMETOOLONG));
    if (!make_parents(directory, 0777) || (mkdir(directory, 0777) != 0 && errno != EEXIST))
        return FAIL(error, "cannot make %s: %s", directory, strerror(errno));
    return check_empty(directory, error);
}

bool workspace_discard(const struct workspace *workspace)
{
    if (workspace->temporary)
        tree_remove(workspace->path);
    return workspace->temporary;
}
