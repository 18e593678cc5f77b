/* Removes recipes that nobody is likely to want, since each holds a whole environment. */
#include "job/recipes.h"
#include "launcher/launcher.h"
#include "util/text.h"

#include <dirent.h>
#include <sys/stat.h>
#include <time.h>
#include <unistd.h>

enum {
    /* A trace that is not where it was recorded may only have been moved. */
    GRACE_SECONDS = 30 * 24 * 60 * 60
};

static bool is_abandoned(const char *path)
{
    char text[PATH_MAX + sizeof "launch="];
    struct stat status;
    return stat(path, &status) == 0 && time(NULL) - status.st_mtime > GRACE_SECONDS &&
           read_small_file(path, text, sizeof text) > 0 && starts_with(text, "launch=") &&
           access(text + strlen("launch="), F_OK) != 0;
}

void recipes_prune(void)
{
    char path[PATH_MAX];
    DIR *directory = recipes_directory(path) ? opendir(path) : NULL;
    if (!directory)
        return;
    for (const struct dirent *entry; (entry = readdir(directory));)
        if (recipes_path(path, entry->d_name) && is_abandoned(path))
            recipes_remove(entry->d_name);
    closedir(directory);
}
