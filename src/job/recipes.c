#include "job/recipes.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <sched.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

bool recipes_directory(char path[PATH_MAX])
{
    const char *state = getenv("XDG_STATE_HOME"), *home = getenv("HOME");
    int length = state && state[0] == '/' ? snprintf(path, PATH_MAX, "%s/ndbisect/recipes", state)
                 : home && home[0] == '/' ? snprintf(path, PATH_MAX, "%s/.local/state/ndbisect/recipes", home)
                                          : PATH_MAX;
    return length < PATH_MAX - NAME_MAX;
}

bool recipes_path(char path[PATH_MAX], const char *id)
{
    size_t length = strspn(id, "0123456789abcdef");
    if (length != RECIPE_ID_SIZE - 1 || id[length] || !recipes_directory(path))
        return false;
    stpcpy(stpcpy(path + strlen(path), "/"), id);
    return true;
}

static int create_private(char *path)
{
    int flags = O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, file = open(path, flags, 0600);
    if (file >= 0 || errno != ENOENT)
        return file;
    for (char *slash = path; (slash = strchr(slash + 1, '/'));) {
        *slash = '\0';
        mkdir(path, 0700);
        *slash = '/';
    }
    return open(path, flags, 0600);
}

static void add_entry(FILE *stream, const char *key, const char *value)
{
    fprintf(stream, "%s=%s%c", key, value, '\0');
}

static void add_input(FILE *stream)
{
    char path[PATH_MAX] = {0};
    struct stat status;
    if (fstat(STDIN_FILENO, &status) == 0 && S_ISREG(status.st_mode) &&
        readlink("/proc/self/fd/0", path, sizeof path - 1) > 0)
        add_entry(stream, "input", path);
}

static bool describe_launch(FILE *stream, const struct launch *launch, const struct launch_request *request)
{
    char host[HOST_NAME_SIZE], directory[PATH_MAX];
    cpu_set_t cpus;
    if (!getcwd(directory, sizeof directory))
        return false;
    host_name(host);
    add_entry(stream, "launch", launch->path);
    add_entry(stream, "host", host);
    add_entry(stream, "directory", directory);
    add_input(stream);
    fprintf(stream, "steps=%ld%c", request->steps, '\0');
    if (sched_getaffinity(0, sizeof cpus, &cpus) == 0)
        fprintf(stream, "cpus=%d%c", CPU_COUNT(&cpus), '\0');
    for (char *const *word = request->rerun_command ? request->rerun_command : request->command; *word;
         word++)
        add_entry(stream, "word", *word);
    for (char **entry = environ; entry && *entry; entry++)
        add_entry(stream, "variable", *entry);
    for (const char *const *entry = request->variables; entry && *entry; entry++)
        add_entry(stream, "variable", *entry);
    return true;
}

/* A write past the limit would end the program with SIGXFSZ. */
static bool may_write(size_t size)
{
    enum {
        ROOM_FOR_DURATION = 64
    };
    struct rlimit limit;
    return getrlimit(RLIMIT_FSIZE, &limit) == 0 && size + ROOM_FOR_DURATION <= limit.rlim_cur;
}

void recipes_store(struct launch *launch, const struct launch_request *request)
{
    char id[RECIPE_ID_SIZE], path[PATH_MAX], *text = NULL;
    uint64_t random[2];
    size_t size = 0;
    /* The library's own getrandom may be pinned. */
    if (syscall(SYS_getrandom, random, sizeof random, 0) != sizeof random)
        return;
    snprintf(id, sizeof id, "%016" PRIx64 "%016" PRIx64, random[0], random[1]);
    FILE *stream = recipes_path(path, id) ? open_memstream(&text, &size) : NULL;
    if (!stream)
        return;
    bool described = describe_launch(stream, launch, request);
    int file = fclose(stream) == 0 && described && may_write(size) ? create_private(path) : -1;
    if (file >= 0) {
        if (write(file, text, size) == (ssize_t)size)
            memcpy(launch->recipe, id, sizeof id);
        else
            unlink(path);
        close(file);
    }
    free(text);
}

void recipes_add_duration(const char *id, double seconds)
{
    char path[PATH_MAX];
    int file = recipes_path(path, id) ? open(path, O_WRONLY | O_APPEND | O_CLOEXEC) : -1;
    if (file >= 0) {
        dprintf(file, "seconds=%.3f%c", seconds, '\0');
        close(file);
    }
}

void recipes_remove(const char *id)
{
    char path[PATH_MAX];
    if (!recipes_path(path, id))
        return;
    unlink(path);
    stpcpy(path + strlen(path), RECIPE_FILES_SUFFIX);
    unlink(path);
}
