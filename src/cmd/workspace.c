#include "cmd/workspace.h"

#include "report/terminal.h"
#include "util/folders.h"
#include "util/tree.h"

#include <dirent.h>
#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

enum {
    ENDING_BYTES = 4096,
    ENDING_LINES = 12
};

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

void print_log_ending(const char *path)
{
    char text[ENDING_BYTES + 1], *lines[ENDING_LINES], *rest;
    FILE *log = fopen(path, "re");
    if (!log)
        return;
    fseek(log, -ENDING_BYTES, SEEK_END);
    text[fread(text, 1, ENDING_BYTES, log)] = '\0';
    fclose(log);
    size_t count = 0;
    for (char *line = strtok_r(text, "\r\n", &rest); line; line = strtok_r(NULL, "\r\n", &rest))
        lines[count++ % ENDING_LINES] = line;
    for (size_t i = count > ENDING_LINES ? count - ENDING_LINES : 0; i < count; i++) {
        fputs("  | ", stderr);
        print_text(stderr, STYLE_PLAIN, lines[i % ENDING_LINES]);
        fputc('\n', stderr);
    }
}
