/* Paths and copies for the journal, by system calls alone. */
#include "job/journal.h"

#include "util/hash.h"
#include "util/text.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/fs.h>
#include <sys/syscall.h>
#include <unistd.h>

enum {
    MOST_LINKS = 40,
    NANOSECONDS = 1000000000,
    COPY_BYTES = 1 << 30,
    SLOW_COPY_BYTES = 4096
};

static const char *const system_folders[] = {"/dev", "/proc", "/sys"};

static const char *const cache_parts[] = {
    "/__pycache__/",     "/.cache/",        "/.ccache/",       "/.nv/",
    "/.triton/",         "/.cupy/",         "/.pytest_cache/", "/.mypy_cache/",
    "/.ruff_cache/",     "/torchinductor_", "/.keras/",        "/.config/matplotlib/",
    "/compiler-caches/", ("/" STORE_PREFIX)};

struct file_facts facts_of(const struct stat *status)
{
    return (struct file_facts){
        .device = status->st_dev,
        .inode = status->st_ino,
        .size = (uint64_t)status->st_size,
        .modified =
            (int64_t)((uint64_t)status->st_mtim.tv_sec * NANOSECONDS + (uint64_t)status->st_mtim.tv_nsec),
        .accessed =
            (int64_t)((uint64_t)status->st_atim.tv_sec * NANOSECONDS + (uint64_t)status->st_atim.tv_nsec),
        .mode = status->st_mode,
        .owner = status->st_uid,
        .group = status->st_gid,
        .links = (uint32_t)status->st_nlink,
    };
}

struct file_facts facts_at(const char *path)
{
    struct stat status;
    return syscall(SYS_newfstatat, AT_FDCWD, path, &status, AT_SYMLINK_NOFOLLOW) == 0
               ? facts_of(&status)
               : (struct file_facts){0};
}

const char *path_below(const char *path, const char *folder)
{
    size_t length = strcmp(folder, "/") == 0 ? 0 : strlen(folder);
    return strncmp(path, folder, length) == 0 && (path[length] == '/' || !path[length]) ? path + length
                                                                                        : NULL;
}

static bool belongs_to_system(const char *path)
{
    for (size_t i = 0; i < COUNT_OF(system_folders); i++)
        if (path_below(path, system_folders[i]))
            return true;
    return false;
}

static char *put_number(char *at, uint64_t number)
{
    if (number >= 10)
        at = put_number(at, number / 10);
    *at++ = (char)('0' + number % 10);
    *at = '\0';
    return at;
}

/* Replaces the folders of `path` by their real names. */
static bool resolve_folders(int folder, char path[PATH_MAX])
{
    char name[NAME_MAX + 1] = "", link[sizeof "/proc/self/fd/2147483647"];
    for (size_t length = strlen(path); length > 1 && path[length - 1] == '/';)
        path[--length] = '\0';
    char *slash = strrchr(path, '/'), *last = slash ? slash + 1 : path;
    if (strlen(last) > NAME_MAX)
        return false;
    if (strcmp(last, ".") != 0 && strcmp(last, "..") != 0) {
        stpcpy(name, last);
        *last = '\0';
    }
    int parent = (int)syscall(SYS_openat, folder, *path ? path : ".", O_PATH | O_DIRECTORY | O_CLOEXEC);
    if (parent < 0)
        return false;
    put_number(stpcpy(link, "/proc/self/fd/"), (uint64_t)parent);
    long length = syscall(SYS_readlinkat, AT_FDCWD, link, path, PATH_MAX);
    syscall(SYS_close, parent);
    if (length <= 0 || (size_t)length + strlen(name) + 2 > PATH_MAX || path[0] != '/')
        return false;
    if (length > 1 && *name)
        path[length++] = '/';
    stpcpy(path + length, name);
    return true;
}

static bool follow_link(char path[PATH_MAX])
{
    char target[PATH_MAX];
    long length = syscall(SYS_readlinkat, AT_FDCWD, path, target, sizeof target);
    char *start = length > 0 && target[0] == '/' ? path : strrchr(path, '/') + 1;
    if (length <= 0 || start - path + length >= PATH_MAX)
        return false;
    *(char *)mempcpy(start, target, (size_t)length) = '\0';
    return true;
}

bool path_resolve(int folder, const char *path, bool follow, char resolved[PATH_MAX])
{
    if (!path || !*path || strlen(path) >= PATH_MAX)
        return false;
    stpcpy(resolved, path);
    for (int links = 0; links < MOST_LINKS; links++) {
        if (!resolve_folders(folder, resolved) || belongs_to_system(resolved))
            return false;
        if (!follow || !S_ISLNK(facts_at(resolved).mode))
            return true;
        if (!follow_link(resolved))
            return false;
    }
    return false;
}

static bool in_cache(const char *path)
{
    for (const char *slash = path; (slash = strchr(slash, '/')); slash++) {
        for (size_t i = 0; i < COUNT_OF(cache_parts); i++) {
            const char *part = cache_parts[i];
            size_t stem = strlen(part) - 1;
            if (slash[1] == part[1] && strncmp(slash, part, stem) == 0 &&
                (slash[stem] == part[stem] || (part[stem] == '/' && !slash[stem])))
                return true;
        }
    }
    return false;
}

bool journal_covers(const struct journal *journal, const char *path)
{
    const char *ending = strrchr(path, '.'), *local = path_below(path, journal->home);
    /* The job itself may live below a folder that is named like a cache. */
    if ((ending && strcmp(ending, ".ndt") == 0) || in_cache(local ? local : path))
        return false;
    for (const char *folder = strchr(journal->home, '\0') + 1; *folder; folder = strchr(folder, '\0') + 1)
        if (path_below(path, folder))
            return false;
    return true;
}

bool kept_path(char path[PATH_MAX], const char *folder, const char *kind, const struct file_facts *facts)
{
    if (strlen(folder) + strlen(kind) + 2 * sizeof "-18446744073709551615" >= PATH_MAX)
        return false;
    char *end = stpcpy(stpcpy(stpcpy(stpcpy(path, folder), "/"), kind), "-");
    put_number(stpcpy(put_number(end, facts->device), "-"), facts->inode);
    return true;
}

static int copy_slowly(int from, int to)
{
    char bytes[SLOW_COPY_BYTES];
    for (long count; (count = syscall(SYS_read, from, bytes, sizeof bytes)) != 0;) {
        if (count < 0 && errno != EINTR)
            return errno;
        for (long at = 0, written; at<count; at += written> 0 ? written : 0)
            if ((written = syscall(SYS_write, to, bytes + at, count - at)) < 0 && errno != EINTR)
                return errno;
    }
    return 0;
}

int copy_bytes(int from, int to)
{
    if (syscall(SYS_ioctl, to, FICLONE, from) == 0)
        return 0;
    for (long count; (count = syscall(SYS_sendfile, to, from, NULL, COPY_BYTES)) != 0;)
        if (count < 0 && errno != EINTR)
            return errno == EINVAL || errno == ENOSYS ? copy_slowly(from, to) : errno;
    return 0;
}
