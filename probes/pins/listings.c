/* Hands out the entries of a folder by name: the first readdir reads them all. */
#include "pins.h"

#include <errno.h>
#include <linux/magic.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>
#include <sys/vfs.h>

enum {
    MAX_OPEN = 4096
};

static struct listing {
    const DIR *_Atomic folder;
    struct dirent **entries;
    size_t count, next;
    int failure; /* the errno that ended it, or 0 */
} listings[MAX_OPEN];

static atomic_int open_count;

static int by_name(const void *left, const void *right)
{
    const struct dirent *const *a = left, *const *b = right;
    return pinned()->reversed ? strcmp((*b)->d_name, (*a)->d_name) : strcmp((*a)->d_name, (*b)->d_name);
}

void pin_listing_sort(struct dirent **entries, size_t count)
{
    int saved_errno = errno;
    if (pinned()->listings && count > 1)
        qsort(entries, count, sizeof(struct dirent *), by_name);
    errno = saved_errno;
}

static struct listing *find(const DIR *folder)
{
    for (int i = 0; folder && open_count > 0 && i < MAX_OPEN; i++)
        if (listings[i].folder == folder)
            return &listings[i];
    return NULL;
}

static bool add(struct listing *listing, const struct dirent *entry)
{
    size_t count = listing->count;
    if ((count & (count - 1)) == 0) {
        struct dirent **more = reallocarray(listing->entries, count ? 2 * count : 1, sizeof(struct dirent *));
        if (!more)
            return false;
        listing->entries = more;
    }
    /* A program may copy a whole struct dirent, however short the name. */
    struct dirent *copy = calloc(1, entry->d_reclen > sizeof *copy ? entry->d_reclen : sizeof *copy);
    if (copy)
        listing->entries[listing->count++] = memcpy(copy, entry, entry->d_reclen);
    return copy != NULL;
}

static void read_all(struct listing *listing, DIR *folder, folder_reader *read)
{
    const struct dirent *entry;
    do {
        errno = 0;
        entry = read(folder);
    } while (entry && add(listing, entry));
    listing->failure = errno;
    pin_listing_sort(listing->entries, listing->count);
}

/* The kernel's folders list processes and devices, in orders that libraries rely on. */
static bool holds_files(DIR *folder)
{
    struct statfs system;
    return fstatfs(dirfd(folder), &system) == 0 && system.f_type != PROC_SUPER_MAGIC &&
           system.f_type != SYSFS_MAGIC;
}

static struct listing *listing_of(DIR *folder, folder_reader *read)
{
    if (!pinned()->listings)
        return NULL;
    int saved_errno = errno;
    struct listing *listing = find(folder);
    bool wanted = !listing && holds_files(folder);
    for (int i = 0; wanted && !listing && i < MAX_OPEN; i++) {
        if (atomic_compare_exchange_strong(&listings[i].folder, &(const DIR *){NULL}, folder)) {
            listing = &listings[i];
            open_count++;
            read_all(listing, folder, read);
        }
    }
    errno = saved_errno;
    return listing;
}

struct dirent *pin_listing_next(DIR *folder, folder_reader *read)
{
    struct listing *listing = listing_of(folder, read);
    if (!listing)
        return read(folder);
    if (listing->next < listing->count)
        return listing->entries[listing->next++];
    if (listing->failure)
        errno = listing->failure;
    return NULL;
}

size_t *pin_listing_position(DIR *folder, folder_reader *read)
{
    struct listing *listing = listing_of(folder, read);
    return listing ? &listing->next : NULL;
}

void pin_listing_forget(const DIR *folder)
{
    struct listing *listing = find(folder);
    if (!listing)
        return;
    for (size_t i = 0; i < listing->count; i++)
        free(listing->entries[i]);
    free(listing->entries);
    listing->entries = NULL;
    listing->count = listing->next = 0;
    open_count--;
    listing->folder = NULL;
}
