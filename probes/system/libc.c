/* The C library's functions that let something in. Each calls the real one first, and can run before any
 * constructor has. */
#include "probes/pins/pins.h"
#include "runtime/symbols.h"
#include "system.h"

#include <dlfcn.h>
#include <fcntl.h>
#include <stdarg.h>
#include <stdio.h>

#define CALLER __builtin_return_address(0)

typedef int entry_filter(const struct dirent *);
typedef int entry_order(const struct dirent **, const struct dirent **);

/* The headers rename some of these functions and inline others, so wrappers get their symbols by label. Real
 * functions are looked up at start-up, since a later look-up would clear the program's dlerror. */
#define WRAP(result, name, parameters)                                   \
    PROBE_EXPORT result wrap_##name parameters __asm__(#name);           \
    static __typeof__(&wrap_##name) real_##name(void)                    \
    {                                                                    \
        static void *_Atomic real;                                       \
        if (!real)                                                       \
            real = symbol_in(RTLD_NEXT, #name);                          \
        return real;                                                     \
    }                                                                    \
    __attribute__((constructor(101))) static void find_real_##name(void) \
    {                                                                    \
        real_##name();                                                   \
    }                                                                    \
    result wrap_##name parameters

static void opened_to_read(const char *call, const char *path, int descriptor, const void *caller)
{
    if (!pin_device(path, descriptor, caller))
        files_opened(call, path, descriptor, caller);
}

static int opened(int folder, const char *path, int flags, int descriptor, const void *caller)
{
    if (descriptor >= 0 && (flags & O_ACCMODE) != O_WRONLY &&
        !(flags & (O_CREAT | O_TRUNC | O_DIRECTORY | O_PATH)) && (folder == AT_FDCWD || path[0] == '/'))
        opened_to_read("open", path, descriptor, caller);
    return descriptor;
}

#define TAKE_MODE(flags)                                       \
    mode_t mode = 0;                                           \
    if ((flags)&O_CREAT || ((flags)&O_TMPFILE) == O_TMPFILE) { \
        va_list rest;                                          \
        va_start(rest, flags);                                 \
        mode = va_arg(rest, mode_t);                           \
        va_end(rest);                                          \
    }

#define WRAP_OPEN(name)                                                                 \
    WRAP(int, name, (const char *path, int flags, ...))                                 \
    {                                                                                   \
        TAKE_MODE(flags)                                                                \
        return opened(AT_FDCWD, path, flags, real_##name()(path, flags, mode), CALLER); \
    }

#define WRAP_OPENAT(name)                                                                     \
    WRAP(int, name, (int folder, const char *path, int flags, ...))                           \
    {                                                                                         \
        TAKE_MODE(flags)                                                                      \
        return opened(folder, path, flags, real_##name()(folder, path, flags, mode), CALLER); \
    }

#define WRAP_FORTIFIED_OPEN(name)                                                 \
    WRAP(int, name, (const char *path, int flags))                                \
    {                                                                             \
        return opened(AT_FDCWD, path, flags, real_##name()(path, flags), CALLER); \
    }

#define WRAP_FOPEN(name)                                         \
    WRAP(FILE *, name, (const char *path, const char *mode))     \
    {                                                            \
        FILE *file = real_##name()(path, mode);                  \
        if (file && mode[0] == 'r')                              \
            opened_to_read("fopen", path, fileno(file), CALLER); \
        return file;                                             \
    }

#define WRAP_READDIR(name)                                              \
    WRAP(struct dirent *, name, (DIR * folder))                         \
    {                                                                   \
        struct dirent *entry = pin_listing_next(folder, real_##name()); \
        listings_read(folder, entry);                                   \
        return entry;                                                   \
    }

#define WRAP_SCANDIR(name)                                                                                \
    WRAP(int, name, (const char *path, struct dirent ***entries, entry_filter *keep, entry_order *order)) \
    {                                                                                                     \
        int count = real_##name()(path, entries, keep, order);                                            \
        if (count > 0 && !order)                                                                          \
            pin_listing_sort(*entries, (size_t)count);                                                    \
        if (count > 0)                                                                                    \
            listings_scanned(path, *entries, count, CALLER);                                              \
        return count;                                                                                     \
    }

#define WRAP_SEED(name, type)                             \
    WRAP(void, name, (type seed))                         \
    {                                                     \
        seed = (type)pin_seed((uint64_t)seed);            \
        real_##name()(seed);                              \
        entropy_seeded(#name, (uint64_t)seed, 0, CALLER); \
    }

// clang-format off
WRAP_OPEN(open)
WRAP_OPEN(open64)
WRAP_OPENAT(openat)
WRAP_OPENAT(openat64)
WRAP_FORTIFIED_OPEN(__open_2)
WRAP_FORTIFIED_OPEN(__open64_2)
WRAP_FOPEN(fopen)
WRAP_FOPEN(fopen64)
WRAP_READDIR(readdir)
WRAP_READDIR(readdir64)
WRAP_SCANDIR(scandir)
WRAP_SCANDIR(scandir64)
WRAP_SEED(srand, unsigned)
WRAP_SEED(srandom, unsigned)
WRAP_SEED(srand48, long)
// clang-format on

WRAP(DIR *, opendir, (const char *path))
{
    DIR *folder = real_opendir()(path);
    if (folder)
        listings_opened(folder, path, CALLER);
    return folder;
}

WRAP(DIR *, fdopendir, (int descriptor))
{
    DIR *folder = real_fdopendir()(descriptor);
    if (folder)
        listings_opened(folder, NULL, CALLER);
    return folder;
}

WRAP(int, closedir, (DIR * folder))
{
    listings_read(folder, NULL);
    pin_listing_forget(folder);
    return real_closedir()(folder);
}

WRAP(void, rewinddir, (DIR * folder))
{
    pin_listing_forget(folder);
    real_rewinddir()(folder);
}

WRAP(long, telldir, (DIR * folder))
{
    const size_t *position = pin_listing_position(folder, real_readdir());
    return position ? (long)*position : real_telldir()(folder);
}

WRAP(void, seekdir, (DIR * folder, long wanted))
{
    size_t *position = pin_listing_position(folder, real_readdir());
    if (position)
        *position = (size_t)wanted;
    else
        real_seekdir()(folder, wanted);
}

WRAP(ssize_t, getrandom, (void *bytes, size_t size, unsigned flags))
{
    ssize_t count = real_getrandom()(bytes, size, flags);
    if (count > 0 && !pin_bytes(bytes, (size_t)count, CALLER))
        entropy_read("getrandom", CALLER);
    return count;
}

WRAP(int, getentropy, (void *bytes, size_t size))
{
    int result = real_getentropy()(bytes, size);
    if (result == 0 && !pin_bytes(bytes, size, CALLER))
        entropy_read("getentropy", CALLER);
    return result;
}
