/* The C library's functions that let something in. Each calls the real one first, and can run before any
 * constructor has. */
#include "probes/pins/pins.h"
#include "system.h"
#include "wrap.h"

typedef int entry_filter(const struct dirent *);
typedef int entry_order(const struct dirent **, const struct dirent **);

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
