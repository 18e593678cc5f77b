#include "trace/archive.h"

#include "trace/captures.h"
#include "trace/ceilings.h"
#include "trace/wrappers.h"
#include "util/file_limit.h"
#include "util/hash.h"
#include "util/text.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

enum {
    COPIED_AT_ONCE = 1 << 15,
    INPUT_BUFFER = 1 << 16,
    MOST_NAME_BYTES = 64 << 20
};

static const char *temporary_folder(void)
{
    const char *folder = getenv("TMPDIR");
    return folder && *folder ? folder : "/tmp";
}

static bool cannot_spool(const struct archive *archive, struct error *error)
{
    return FAIL(error, "cannot unpack %s in %s: %s; set TMPDIR to another directory", archive->path,
                temporary_folder(), strerror(errno));
}

static bool open_spool(struct archive *archive, struct error *error)
{
    char *path = arena_format(&archive->arena, "%s/ndbisect-XXXXXX", temporary_folder());
    archive->spool = mkostemp(path, O_CLOEXEC);
    return (archive->spool >= 0 && unlink(path) == 0) || cannot_spool(archive, error);
}

/* Without empty parts and ".". */
static const char *plain_name(char out[PATH_MAX], const char *folder, const char *name)
{
    char whole[PATH_MAX], *rest = whole, *end = out;
    snprintf(whole, sizeof whole, "%s%s", folder, name);
    *end = '\0';
    for (const char *part; (part = strsep(&rest, "/"));)
        if (*part && strcmp(part, ".") != 0)
            end = stpcpy(end == out ? end : stpcpy(end, "/"), part);
    return out;
}

static struct archived *member_called(const struct archive *archive, const char *name)
{
    struct archived *member = map_get(&archive->by_name, hash_text(0, name));
    return member && strcmp(member->name, name) == 0 ? member : NULL;
}

/* As with tar, a later member replaces an earlier one of its name. */
static struct archived *add_member(struct archive *archive, const char *name, size_t length,
                                   size_t *name_bytes)
{
    struct archived **slot = (struct archived **)map_slot(&archive->by_name, hash_bytes(0, name, length));
    if (!*slot) {
        *slot = arena_allocate(&archive->arena, 1, sizeof **slot);
        **slot = (struct archived){arena_format(&archive->arena, "%.*s", (int)length, name), MEMBER_OTHER};
        LIST_ADD(archive->members, *slot);
        *name_bytes += length;
    }
    return *slot;
}

/* Most of a tail is zeros, which stay holes in the spool. */
static bool copy_data(struct archive *archive, struct tar *tar, uint64_t size)
{
    char bytes[COPIED_AT_ONCE];
    for (size_t count; (count = size < sizeof bytes ? size : sizeof bytes) > 0; size -= count) {
        if (!tar_read(tar, bytes, count))
            return false;
        bool zeros = count < size && bytes[0] == 0 && memcmp(bytes, bytes + 1, count - 1) == 0;
        errno = ENOSPC;
        if (!zeros && (!within_file_limit(archive->spool_size + count) ||
                       pwrite(archive->spool, bytes, count, (off_t)archive->spool_size) != (ssize_t)count))
            return cannot_spool(archive, tar->error);
        archive->spool_size += count;
    }
    return true;
}

/* Where a captured op's file has "capture/OP/" before its own name, the length up to that first slash; or 0.
 */
static size_t capture_folder_length(const char *name)
{
    const char *last = strrchr(name, '/'), *slash = last ? memrchr(name, '/', (size_t)(last - name)) : NULL;
    size_t length = slash ? (size_t)(slash - name) : 0, word = strlen(CAPTURE_FOLDER);
    return length >= word && starts_with(slash - word, CAPTURE_FOLDER) ? length : 0;
}

static bool take_member(struct archive *archive, struct tar *tar, const struct tar_member *entry,
                        size_t *name_bytes)
{
    char name[PATH_MAX], link[PATH_MAX];
    const char *base = basename(plain_name(name, "", entry->name));
    size_t captures = capture_folder_length(name);
    if (entry->kind == MEMBER_OTHER ||
        !(captures || name_is_trace_file(base) || starts_with(base, WRAPPER_FILE_PREFIX)))
        return true;
    if (captures) {
        add_member(archive, name, captures, name_bytes);
        add_member(archive, name, (size_t)(base - name) - 1, name_bytes);
    }
    const struct archived *original =
        entry->kind == MEMBER_HARD_LINK ? member_called(archive, plain_name(link, "", entry->link)) : NULL;
    struct archived *member = add_member(archive, name, strlen(name), name_bytes);
    *member = original ? (struct archived){member->name, original->kind, original->start, original->size}
                       : (struct archived){member->name, entry->kind, archive->spool_size, entry->size};
    if (*name_bytes > MOST_NAME_BYTES)
        return FAIL(tar->error, "the names in %s take over %d MiB, which is the limit", archive->path,
                    MOST_NAME_BYTES >> 20);
    return entry->kind != MEMBER_FILE || copy_data(archive, tar, entry->size);
}

static bool unpack(struct archive *archive, struct error *error)
{
    struct stat status;
    struct tar tar = {stat(archive->path, &status) == 0 ? gzopen(archive->path, "rbe") : NULL, archive->path,
                      error};
    if (!tar.input)
        return FAIL(error, "cannot read %s: %s", archive->path, strerror(errno));
    tar.on_disk = (uint64_t)status.st_blocks * S_BLKSIZE;
    archive->packed_size = (uint64_t)status.st_size;
    gzbuffer(tar.input, INPUT_BUFFER);
    struct tar_member entry;
    size_t name_bytes = 0;
    while (tar_next(&tar, &entry) && (archive->spool >= 0 || open_spool(archive, error)) &&
           take_member(archive, &tar, &entry, &name_bytes)) {
    }
    gzclose(tar.input);
    return tar.ended;
}

/* Of the traces whose folders start with `within`, the one that holds all the others. */
static const char *outermost(const struct archive *archive, const char *within, const char **other)
{
    const char *shortest = *other = NULL;
    for (size_t i = 0; i < archive->traces.count; i++)
        if (starts_with(archive->traces.items[i], within) &&
            (!shortest || strlen(archive->traces.items[i]) < strlen(shortest)))
            shortest = archive->traces.items[i];
    for (size_t i = 0; shortest && !*other && i < archive->traces.count; i++)
        if (starts_with(archive->traces.items[i], within) && !starts_with(archive->traces.items[i], shortest))
            *other = archive->traces.items[i];
    return shortest;
}

static void find_traces(struct archive *archive)
{
    struct map seen = {0};
    for (size_t i = 0; i < archive->members.count; i++) {
        const char *name = archive->members.items[i]->name, *base = basename(name);
        if (name_is_trace_file(base) && !map_increment(&seen, hash_bytes(0, name, (size_t)(base - name))))
            LIST_ADD(archive->traces, arena_format(&archive->arena, "%.*s", (int)(base - name), name));
    }
    map_free(&seen);
    const char *other, *folder = outermost(archive, "", &other);
    archive->root = other ? NULL : folder;
}

struct archive *archive_unpack(const char *path)
{
    struct archive *archive = allocate(1, sizeof *archive);
    struct error error;
    archive->path = arena_format(&archive->arena, "%s", path);
    archive->spool = -1;
    if (unpack(archive, &error))
        find_traces(archive);
    else
        archive->failure = arena_format(&archive->arena, "%s", error.message);
    return archive;
}

void archive_free(struct archive *archive)
{
    if (archive->spool >= 0)
        close(archive->spool);
    free(archive->members.items);
    free(archive->traces.items);
    map_free(&archive->by_name);
    arena_free(&archive->arena);
    free(archive);
}

const struct archived *archive_find(const struct archive *archive, const char *name)
{
    char plain[PATH_MAX];
    const struct archived *member =
        archive->root ? member_called(archive, plain_name(plain, archive->root, name)) : NULL;
    return member ? member : member_called(archive, plain_name(plain, "", name));
}

const char *archive_trace(const struct archive *archive, const char *name, struct error *error)
{
    char plain[PATH_MAX], within[PATH_MAX + 1];
    plain_name(plain, "", name);
    snprintf(within, sizeof within, "%s%s", plain, *plain ? "/" : "");
    const char *other, *folder = outermost(archive, within, &other);
    if (archive->failure)
        error_set(error, "%s", archive->failure);
    else if (!folder)
        error_set(error, "%s%s is not a trace: it holds no %s files", archive->path, name, TRACE_SUFFIX);
    else if (other)
        error_set(error, "%s%s holds several traces: name one, such as %s/%s or %s/%s", archive->path, name,
                  archive->path, folder, archive->path, other);
    else if (*within && strcmp(folder, within) != 0)
        error_set(error, "%s%s is not a trace, but %s/%s is", archive->path, name, archive->path, folder);
    else
        return folder;
    return NULL;
}
