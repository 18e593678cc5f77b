#include "job/recipes.h"

#include "util/file_limit.h"
#include "util/folders.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <sched.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

/* Whether the folder can be written to, or made inside its first `fixed` bytes, which must exist. */
static bool is_usable(const char *folder, size_t fixed)
{
    char path[PATH_MAX];
    stpcpy(path, folder);
    while (access(path, W_OK) != 0) {
        char *slash = strrchr(path, '/');
        if (errno != ENOENT || strlen(path) <= fixed || slash == path)
            return false;
        *slash = '\0';
    }
    return true;
}

bool recipes_spare_directory(char path[PATH_MAX])
{
    struct stat status;
    const char *temporary = getenv("TMPDIR");
    if (snprintf(path, PATH_MAX, "%s/ndbisect-state-%u",
                 temporary && temporary[0] == '/' ? temporary : "/tmp", geteuid()) >= PATH_MAX - 2 * NAME_MAX)
        return false;
    mkdir(path, 0700);
    if (lstat(path, &status) != 0 || !S_ISDIR(status.st_mode) || status.st_uid != geteuid() ||
        status.st_mode & (S_IRWXG | S_IRWXO))
        return false;
    stpcpy(path + strlen(path), "/recipes");
    return true;
}

bool recipes_directory(char path[PATH_MAX])
{
    const char *state = getenv("XDG_STATE_HOME"), *home = getenv("HOME");
    int length = state && state[0] == '/' ? snprintf(path, PATH_MAX, "%s/ndbisect/recipes", state)
                 : home && home[0] == '/' ? snprintf(path, PATH_MAX, "%s/.local/state/ndbisect/recipes", home)
                                          : PATH_MAX;
    size_t fixed = (state && state[0] == '/') || !home ? 0 : strlen(home);
    return (length < PATH_MAX - NAME_MAX && is_usable(path, fixed)) || recipes_spare_directory(path);
}

bool recipes_path(char path[PATH_MAX], const char *id)
{
    size_t length = strspn(id, "0123456789abcdef");
    if (length != RECIPE_ID_SIZE - 1 || id[length] || !recipes_directory(path))
        return false;
    stpcpy(stpcpy(path + strlen(path), "/"), id);
    return true;
}

static int create_private(const char *path)
{
    int flags = O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, file = open(path, flags, 0600);
    if (file >= 0 || errno != ENOENT)
        return file;
    make_parents(path, 0700);
    return open(path, flags, 0600);
}

static void add_entry(FILE *stream, const char *key, const char *value)
{
    fprintf(stream, "%s=%s%c", key, value, '\0');
}

const char *recipes_input_version(char text[INPUT_VERSION_SIZE], const struct stat *status)
{
    snprintf(text, INPUT_VERSION_SIZE, "%jd %jd.%ld", (intmax_t)status->st_size,
             (intmax_t)status->st_mtim.tv_sec, status->st_mtim.tv_nsec);
    return text;
}

static void add_input(FILE *stream)
{
    char path[PATH_MAX] = {0}, version[INPUT_VERSION_SIZE];
    struct stat status;
    if (fstat(STDIN_FILENO, &status) != 0)
        return;
    /* A shell removes the file of a here-document at once. */
    if (S_ISREG(status.st_mode) && status.st_nlink > 0 &&
        readlink("/proc/self/fd/0", path, sizeof path - 1) > 0) {
        add_entry(stream, "input", path);
        add_entry(stream, "input_version", recipes_input_version(version, &status));
    } else if (!S_ISCHR(status.st_mode)) {
        add_entry(stream, "piped", "1");
    }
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
    return within_file_limit(size + ROOM_FOR_DURATION);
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
