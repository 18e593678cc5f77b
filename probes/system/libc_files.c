/* The C library's functions that open, change or look for a file. Each can run before any constructor has. */
#include "probes/pins/pins.h"
#include "runtime/accesses.h"
#include "system.h"
#include "wrap.h"

#include <errno.h>
#include <fcntl.h>
#include <spawn.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>

static void opened(struct change *change, const char *call, int folder, const char *path, int flags,
                   int descriptor, const void *caller)
{
    change_end(change, descriptor >= 0);
    if (descriptor < 0 || (flags & O_ACCMODE) == O_WRONLY || flags & (O_TRUNC | O_DIRECTORY | O_PATH))
        return;
    if (!change->creates)
        access_note(TOUCH_READ, folder, path);
    if (!(flags & O_CREAT) && (folder == AT_FDCWD || path[0] == '/') && !pin_device(path, descriptor, caller))
        files_opened(call, path, descriptor, caller);
}

static int flags_of(const char *mode)
{
    int access = strchr(mode, '+') ? O_RDWR : mode[0] == 'r' ? O_RDONLY : O_WRONLY;
    if (mode[0] == 'r')
        return access;
    return access | O_CREAT | (mode[0] == 'w' ? O_TRUNC : 0) |
           (memchr(mode, 'x', strcspn(mode, ",")) ? O_EXCL : 0);
}

#define TAKE_MODE(flags)                                       \
    mode_t mode = 0;                                           \
    if ((flags)&O_CREAT || ((flags)&O_TMPFILE) == O_TMPFILE) { \
        va_list rest;                                          \
        va_start(rest, flags);                                 \
        mode = va_arg(rest, mode_t);                           \
        va_end(rest);                                          \
    }

// NOLINTBEGIN(bugprone-macro-parentheses): `arguments` brings its own.
#define OPEN(name, arguments, folder, flags)                          \
    struct change change;                                             \
    if (!change_begin_open(&change, folder, path, flags))             \
        return -1;                                                    \
    int descriptor = real_##name() arguments;                         \
    opened(&change, "open", folder, path, flags, descriptor, CALLER); \
    return descriptor;

#define WRAP_OPEN(name)                                  \
    WRAP(int, name, (const char *path, int flags, ...))  \
    {                                                    \
        TAKE_MODE(flags)                                 \
        OPEN(name, (path, flags, mode), AT_FDCWD, flags) \
    }

#define WRAP_OPENAT(name)                                           \
    WRAP(int, name, (int folder, const char *path, int flags, ...)) \
    {                                                               \
        TAKE_MODE(flags)                                            \
        OPEN(name, (folder, path, flags, mode), folder, flags)      \
    }

#define WRAP_FIXED_OPEN(name, parameters, arguments, folder, flags) \
    WRAP(int, name, parameters)                                     \
    {                                                               \
        OPEN(name, arguments, folder, flags)                        \
    }

#define WRAP_FOPEN(name, parameters, arguments)                                            \
    WRAP(FILE *, name, parameters)                                                         \
    {                                                                                      \
        struct change change;                                                              \
        int flags = path ? flags_of(mode) : O_PATH;                                        \
        if (!change_begin_open(&change, AT_FDCWD, path, flags))                            \
            return NULL;                                                                   \
        FILE *file = real_##name() arguments;                                              \
        opened(&change, "fopen", AT_FDCWD, path, flags, file ? fileno(file) : -1, CALLER); \
        return file;                                                                       \
    }

/* TOUCH_MADE stands for a call that fails if `path` is taken. */
#define WRAP_CHANGE(name, parameters, arguments, touch, folder, follow) \
    WRAP(int, name, parameters)                                         \
    {                                                                   \
        struct change change;                                           \
        if (!change_begin(&change, touch, folder, path, follow))        \
            return -1;                                                  \
        int result = real_##name() arguments;                           \
        change_end(&change, result == 0);                               \
        return result;                                                  \
    }

/* The new name is not a new file: a write through it changes the old one. */
#define WRAP_LINK(name, parameters, arguments, from_folder, folder, follow)          \
    WRAP(int, name, parameters)                                                      \
    {                                                                                \
        struct change change;                                                        \
        return change_begin(&change, TOUCH_ATTRIBUTES, from_folder, from, follow) && \
                       change_begin(&change, TOUCH_MADE, folder, path, false)        \
                   ? real_##name() arguments                                         \
                   : -1;                                                             \
    }

#define WRAP_RENAME(name, parameters, arguments, from_folder, to_folder, exchange)                       \
    WRAP(int, name, parameters)                                                                          \
    {                                                                                                    \
        return change_begin_rename(from_folder, from, to_folder, to, exchange) ? real_##name() arguments \
                                                                               : -1;                     \
    }

#define WRAP_MKSTEMP(name, parameters, arguments) \
    WRAP(int, name, parameters)                   \
    {                                             \
        int descriptor = real_##name() arguments; \
        if (descriptor >= 0)                      \
            change_made(path);                    \
        return descriptor;                        \
    }

#define WRAP_LOOK(name, parameters, arguments, folder) \
    WRAP(int, name, parameters)                        \
    {                                                  \
        int result = real_##name() arguments;          \
        if (result == 0)                               \
            access_note(TOUCH_LOOK, folder, path);     \
        return result;                                 \
    }

/* Programs that were built before glibc 2.33 call __xstat, and later ones stat. Where the one cannot be
 * looked up, it is this system call. */
#define WRAP_STAT(name, parameters, arguments)                                                \
    WRAP(int, name, parameters)                                                               \
    {                                                                                         \
        int result = real_##name() ? real_##name() arguments                                  \
                                   : (int)syscall(SYS_newfstatat, AT_FDCWD, path, status, 0); \
        if (result == 0 && S_ISREG(status->st_mode))                                          \
            access_note(TOUCH_LOOK, AT_FDCWD, path);                                          \
        return result;                                                                        \
    }

// NOLINTEND(bugprone-macro-parentheses)

#define PATH const char *path
#define HERE AT_FDCWD
#define CREAT_FLAGS (O_WRONLY | O_CREAT | O_TRUNC)

// clang-format off
WRAP_OPEN(open)
WRAP_OPEN(open64)
WRAP_OPENAT(openat)
WRAP_OPENAT(openat64)
WRAP_FIXED_OPEN(__open_2, (PATH, int flags), (path, flags), HERE, flags)
WRAP_FIXED_OPEN(__open64_2, (PATH, int flags), (path, flags), HERE, flags)
WRAP_FIXED_OPEN(__openat_2, (int at, PATH, int flags), (at, path, flags), at, flags)
WRAP_FIXED_OPEN(__openat64_2, (int at, PATH, int flags), (at, path, flags), at, flags)
WRAP_FIXED_OPEN(creat, (PATH, mode_t mode), (path, mode), HERE, CREAT_FLAGS)
WRAP_FIXED_OPEN(creat64, (PATH, mode_t mode), (path, mode), HERE, CREAT_FLAGS)
WRAP_FOPEN(fopen, (PATH, const char *mode), (path, mode))
WRAP_FOPEN(fopen64, (PATH, const char *mode), (path, mode))
WRAP_FOPEN(freopen, (PATH, const char *mode, FILE *stream), (path, mode, stream))
WRAP_FOPEN(freopen64, (PATH, const char *mode, FILE *stream), (path, mode, stream))
WRAP_CHANGE(truncate, (PATH, off_t size), (path, size), TOUCH_WRITE, HERE, true)
WRAP_CHANGE(truncate64, (PATH, off64_t size), (path, size), TOUCH_WRITE, HERE, true)
WRAP_CHANGE(unlink, (PATH), (path), TOUCH_NAME, HERE, false)
WRAP_CHANGE(unlinkat, (int at, PATH, int flags), (at, path, flags), TOUCH_NAME, at, false)
WRAP_CHANGE(remove, (PATH), (path), TOUCH_NAME, HERE, false)
WRAP_CHANGE(rmdir, (PATH), (path), TOUCH_NAME, HERE, false)
WRAP_CHANGE(mkdir, (PATH, mode_t mode), (path, mode), TOUCH_MADE, HERE, false)
WRAP_CHANGE(mkdirat, (int at, PATH, mode_t mode), (at, path, mode), TOUCH_MADE, at, false)
WRAP_CHANGE(mkfifo, (PATH, mode_t mode), (path, mode), TOUCH_MADE, HERE, false)
WRAP_CHANGE(symlink, (const char *target, PATH), (target, path), TOUCH_MADE, HERE, false)
WRAP_CHANGE(symlinkat, (const char *target, int at, PATH), (target, at, path), TOUCH_MADE, at, false)
WRAP_CHANGE(chmod, (PATH, mode_t mode), (path, mode), TOUCH_ATTRIBUTES, HERE, true)
WRAP_CHANGE(fchmodat, (int at, PATH, mode_t mode, int flags), (at, path, mode, flags), TOUCH_ATTRIBUTES, at, !(flags & AT_SYMLINK_NOFOLLOW))
WRAP_CHANGE(utime, (PATH, const void *times), (path, times), TOUCH_ATTRIBUTES, HERE, true)
WRAP_CHANGE(utimes, (PATH, const void *times), (path, times), TOUCH_ATTRIBUTES, HERE, true)
WRAP_CHANGE(utimensat, (int at, PATH, const void *times, int flags), (at, path, times, flags), TOUCH_ATTRIBUTES, at, !(flags & AT_SYMLINK_NOFOLLOW))
WRAP_LINK(link, (const char *from, PATH), (from, path), HERE, HERE, false)
WRAP_LINK(linkat, (int from_at, const char *from, int at, PATH, int flags), (from_at, from, at, path, flags), from_at, at, flags & AT_SYMLINK_FOLLOW)
WRAP_RENAME(rename, (const char *from, const char *to), (from, to), HERE, HERE, false)
WRAP_RENAME(renameat, (int from_at, const char *from, int at, const char *to), (from_at, from, at, to), from_at, at, false)
WRAP_RENAME(renameat2, (int from_at, const char *from, int at, const char *to, unsigned flags), (from_at, from, at, to, flags), from_at, at, flags & RENAME_EXCHANGE)
WRAP_MKSTEMP(mkstemp, (char *path), (path))
WRAP_MKSTEMP(mkstemp64, (char *path), (path))
WRAP_MKSTEMP(mkostemp, (char *path, int flags), (path, flags))
WRAP_MKSTEMP(mkostemp64, (char *path, int flags), (path, flags))
WRAP_MKSTEMP(mkstemps, (char *path, int suffix), (path, suffix))
WRAP_MKSTEMP(mkstemps64, (char *path, int suffix), (path, suffix))
WRAP_MKSTEMP(mkostemps, (char *path, int suffix, int flags), (path, suffix, flags))
WRAP_MKSTEMP(mkostemps64, (char *path, int suffix, int flags), (path, suffix, flags))
WRAP_LOOK(access, (PATH, int mode), (path, mode), HERE)
WRAP_LOOK(faccessat, (int at, PATH, int mode, int flags), (at, path, mode, flags), at)
WRAP_STAT(stat, (PATH, struct stat *status), (path, status))
WRAP_STAT(stat64, (PATH, struct stat *status), (path, status))
WRAP_STAT(__xstat, (int version, PATH, struct stat *status), (version, path, status))
WRAP_STAT(__xstat64, (int version, PATH, struct stat *status), (version, path, status))
// clang-format on

WRAP(char *, mkdtemp, (char *path))
{
    char *made = real_mkdtemp()(path);
    if (made)
        change_made(made);
    return made;
}

/* The child opens the file from inside the C library. */
WRAP(int, posix_spawn_file_actions_addopen,
     (posix_spawn_file_actions_t * actions, int descriptor, PATH, int flags, mode_t mode))
{
    struct change change;
    if (!change_begin_open(&change, HERE, path, flags))
        return errno;
    return real_posix_spawn_file_actions_addopen()(actions, descriptor, path, flags, mode);
}
