#include "trace/stored.h"

#include "trace/archive.h"
#include "trace/ceilings.h"
#include "trace/names.h"
#include "trace/wrappers.h"
#include "util/hash.h"
#include "util/text.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#define NEVER_LOADED                                                                                         \
    "If a job was to record there through LD_PRELOAD, the library never loaded, or the directory stayed in " \
    "its container: " WRAPPER_UNKNOWN

/* A command reads a trace several times, and unpacks it once. */
static LIST(struct archive *) archives;

static const struct archive *known_archive(const char *path, const char **inside)
{
    for (size_t i = 0; i < archives.count; i++) {
        size_t length = strlen(archives.items[i]->path);
        if (starts_with(path, archives.items[i]->path) && (!path[length] || path[length] == '/')) {
            *inside = path + length;
            return archives.items[i];
        }
    }
    return NULL;
}

static const struct archive *enter_archive(const char *path, const char **inside)
{
    char start[PATH_MAX];
    struct stat status = {0};
    snprintf(start, sizeof start, "%s", path);
    for (char *slash; stat(start, &status) != 0 && errno == ENOTDIR && (slash = strrchr(start, '/'));)
        *slash = '\0';
    if (S_ISREG(status.st_mode) && !known_archive(path, inside))
        LIST_ADD(archives, archive_unpack(start));
    return known_archive(path, inside);
}

void stored_forget(void)
{
    for (size_t i = 0; i < archives.count; i++)
        archive_free(archives.items[i]);
    free(archives.items);
    memset(&archives, 0, sizeof archives);
}

static bool list_archive(const struct archive *archive, const char *inside, struct stored_listing *listing,
                         struct error *error)
{
    const char *folder = archive_trace(archive, inside, error);
    for (size_t i = 0; folder && i < archive->members.count; i++) {
        const char *name = archive->members.items[i]->name, *base = basename(name);
        if (base == name + strnlen(name, strlen(folder)) && starts_with(name, folder) &&
            name_is_trace_file(base))
            LIST_ADD(listing->names, base);
    }
    listing->packed_size = archive->packed_size;
    return folder;
}

/* A link that leads nowhere is listed, so that its absence is told. */
static bool is_file_or_lost(DIR *directory, const struct dirent *entry)
{
    struct stat status;
    return entry->d_type == DT_REG || fstatat(dirfd(directory), entry->d_name, &status, 0) != 0 ||
           S_ISREG(status.st_mode);
}

static bool list_directory(const char *path, struct arena *arena, struct stored_listing *listing,
                           struct error *error)
{
    DIR *directory = opendir(path);
    if (!directory)
        return FAIL(error, "cannot read the trace %s: %s%s", path, strerror(errno),
                    errno == ENOENT ? ". " NEVER_LOADED : "");
    bool empty = true;
    for (struct dirent *entry;
         listing->names.count <= MOST_FILES && (errno = 0, entry = readdir(directory));) {
        empty &= strcmp(entry->d_name, ".") == 0 || strcmp(entry->d_name, "..") == 0;
        if (name_is_trace_file(entry->d_name) && is_file_or_lost(directory, entry))
            LIST_ADD(listing->names, arena_format(arena, "%s", entry->d_name));
    }
    int cause = listing->names.count <= MOST_FILES ? errno : 0;
    closedir(directory);
    if (cause)
        return FAIL(error, "cannot read the trace %s: %s", path, strerror(cause));
    if (empty)
        return FAIL(error,
                    "%s is empty; record a trace with `ndbisect trace -o DIR -- COMMAND`. " NEVER_LOADED,
                    path);
    return listing->names.count > 0 ||
           FAIL(error, "%s is not a trace: it holds no %s files", path, TRACE_SUFFIX);
}

/* File managers and editors call the copy of X.ndt "X (1).ndt", "X copy.ndt" or "X.orig.ndt". */
static void drop_copies(struct stored_listing *listing)
{
    struct map stems = {0};
    const char **names = listing->names.items;
    for (size_t i = 0; i < listing->names.count; i++)
        map_increment(&stems, hash_bytes(0, names[i], strlen(names[i]) - strlen(TRACE_SUFFIX)));
    size_t kept = 0;
    for (size_t i = 0; i < listing->names.count; i++) {
        bool copy = false;
        for (size_t at = 0, stem = strlen(names[i]) - strlen(TRACE_SUFFIX); at < stem && at <= NAME_MAX; at++)
            copy |= strchr(" (.", names[i][at]) && map_get(&stems, hash_bytes(0, names[i], at));
        if (!copy)
            names[kept++] = names[i];
    }
    listing->names.count = kept;
    map_free(&stems);
}

/* Every name of ours has a dash, and someone's own file may end in the suffix too. */
static void drop_strangers(struct stored_listing *listing)
{
    size_t kept = 0;
    for (size_t i = 0; i < listing->names.count; i++)
        if (strchr(listing->names.items[i], '-'))
            listing->names.items[kept++] = listing->names.items[i];
    listing->names.count = kept ? kept : listing->names.count;
}

static int by_name(const void *a, const void *b)
{
    return strverscmp(*(const char *const *)a, *(const char *const *)b);
}

bool stored_list(const char *path, struct arena *arena, struct stored_listing *listing, struct error *error)
{
    const char *inside;
    const struct archive *archive = enter_archive(path, &inside);
    *listing = (struct stored_listing){0};
    if ((archive ? list_archive(archive, inside, listing, error)
                 : list_directory(path, arena, listing, error)) &&
        (listing->names.count <= MOST_FILES ||
         FAIL(error, "%s has over %d trace files, which is the limit", path, MOST_FILES))) {
        drop_copies(listing);
        drop_strangers(listing);
        LIST_SORT(listing->names, by_name);
        return true;
    }
    free(listing->names.items);
    *listing = (struct stored_listing){0};
    return false;
}

bool stored_may_be_trace(const char *path)
{
    struct stat status;
    struct error ignored;
    const char *inside;
    if (stat(path, &status) == 0)
        return S_ISDIR(status.st_mode) || S_ISREG(status.st_mode);
    const struct archive *archive = enter_archive(path, &inside);
    return archive && archive_trace(archive, inside, &ignored);
}

bool stored_exists(const char *path)
{
    const char *inside;
    const struct archive *archive = known_archive(path, &inside);
    return archive ? archive_find(archive, inside) != NULL : access(path, F_OK) == 0;
}

static bool open_member(const struct archive *archive, const char *path, const char *inside,
                        struct stored_file *file, struct error *error)
{
    static const char *const obstacles[] = {
        [MEMBER_HARD_LINK] = "it is a link to a file that is not in the trace",
        [MEMBER_SYMBOLIC_LINK] = "it is a link; `tar -h` packs the files that links lead to",
        [MEMBER_SPARSE] = "it was packed as a sparse file; unpack the archive with tar",
        [MEMBER_OTHER] = "it is not a plain file"};
    const struct archived *member = archive_find(archive, inside);
    if (!member || member->kind != MEMBER_FILE)
        return FAIL(error, "cannot read %s: %s", path, member ? obstacles[member->kind] : strerror(ENOENT));
    *file = (struct stored_file){archive->spool, member->start, member->size, archive->packed_size, true};
    return true;
}

bool stored_open(const char *path, int flags, struct stored_file *file, struct error *error)
{
    const char *inside;
    const struct archive *archive = known_archive(path, &inside);
    if (archive)
        return open_member(archive, path, inside, file, error);
    struct stat status;
    int descriptor = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK | O_NOCTTY | flags);
    bool opened = descriptor >= 0 && fstat(descriptor, &status) == 0;
    if (opened && S_ISREG(status.st_mode)) {
        *file = (struct stored_file){descriptor, 0, (uint64_t)status.st_size,
                                     (uint64_t)status.st_blocks * S_BLKSIZE};
        return true;
    }
    error_set(error, "cannot read %s: %s", path,
              opened || (errno == ELOOP && flags & O_NOFOLLOW) ? "it is not a plain file" : strerror(errno));
    if (descriptor >= 0)
        close(descriptor);
    return false;
}

bool stored_read(const struct stored_file *file, void *data, size_t size, uint64_t offset)
{
    if (file->packed && (offset > file->size || size > file->size - offset))
        return false;
    for (size_t done = 0; done < size;) {
        ssize_t count =
            pread(file->descriptor, (char *)data + done, size - done, (off_t)(file->start + offset + done));
        if (count <= 0)
            return false;
        done += (size_t)count;
    }
    return true;
}

uint64_t stored_size_now(const struct stored_file *file)
{
    struct stat status;
    return !file->packed && fstat(file->descriptor, &status) == 0 ? (uint64_t)status.st_size : file->size;
}

void stored_close(const struct stored_file *file)
{
    if (!file->packed)
        close(file->descriptor);
}
