/* Hashes the names in a folder as the program is given them: once in their order, and once in none. */
#include "system.h"
#include "util/hash.h"

#include <limits.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

enum {
    MAX_OPEN = 32
};

static const DIR *_Atomic folders[MAX_OPEN];
static struct inflow listings[MAX_OPEN];
static atomic_int open_count;

void listing_add(struct inflow *listing, const char *name, size_t length)
{
    uint64_t hash = hash_bytes(0, name, length);
    listing->size++;
    listing->value = (uint32_t)(listing->value + hash);
    listing->sequence = (uint32_t)hash_mix(listing->sequence, hash);
}

static void add_entry(struct inflow *listing, const struct dirent *entry)
{
    if (entry->d_name[0] != '.')
        listing_add(listing, entry->d_name, strlen(entry->d_name));
}

static bool begin(struct inflow *listing, const char *path, const void *caller)
{
    return path_is_data(path) && system_locate(listing, caller) && system_has_room(listing) &&
           (listing->path = path_for_trace(path));
}

static bool begin_unnamed(struct inflow *listing, DIR *folder, const void *caller)
{
    char link[sizeof "/proc/self/fd/2147483647"], *path = calloc(1, PATH_MAX);
    snprintf(link, sizeof link, "/proc/self/fd/%d", dirfd(folder));
    bool begun = path && readlink(link, path, PATH_MAX - 1) > 0 && begin(listing, path, caller);
    free(path);
    return begun;
}

/* Needs no visit: it neither allocates nor locks. */
static void finish(const struct inflow *listing)
{
    if (listing->size > 0 && system_admit(listing, listing->sequence))
        probe_inflow(listing);
}

void listings_opened(DIR *folder, const char *path, const void *caller)
{
    if (!probe_recording())
        return;
    if (path)
        interpreter_notice(path, caller);
    struct visit visit;
    struct inflow listing = {INFLOW_LISTING, .call = "readdir"};
    if ((path && !path_is_data(path)) || !system_affords(INFLOW_LISTING) || !system_enter(&visit, caller))
        return;
    bool wanted = path ? begin(&listing, path, caller) : begin_unnamed(&listing, folder, caller);
    for (int i = 0; wanted && i < MAX_OPEN; i++) {
        const DIR *none = NULL;
        if (atomic_compare_exchange_strong(&folders[i], &none, folder)) {
            listings[i] = listing;
            open_count++;
            break;
        }
    }
    system_leave(&visit);
}

void listings_read(const DIR *folder, const struct dirent *entry)
{
    for (int i = 0; open_count > 0 && folder && i < MAX_OPEN; i++) {
        if (folders[i] != folder)
            continue;
        if (entry) {
            add_entry(&listings[i], entry);
        } else {
            finish(&listings[i]);
            open_count--;
            folders[i] = NULL;
        }
        return;
    }
}

void listings_scanned(const char *path, struct dirent *const *entries, int count, const void *caller)
{
    struct visit visit;
    struct inflow listing = {INFLOW_LISTING, .call = "scandir"};
    if (!probe_recording() || !system_affords(INFLOW_LISTING) || !system_enter(&visit, caller))
        return;
    if (begin(&listing, path, caller)) {
        for (int i = 0; i < count; i++)
            add_entry(&listing, entries[i]);
        finish(&listing);
    }
    system_leave(&visit);
}
