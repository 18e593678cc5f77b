/* Keeps a file before it is changed. Many processes may do so at once: a copy gets its name only when it is
 * whole, and nobody changes a file before a copy has that name. */
#include "job/journal.h"

#include "util/hash.h"
#include "util/text.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <stdalign.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <unistd.h>

#define KEPT_MADE "made"

enum {
    /* From this size on, a file on another file system is linked there rather than copied. */
    LARGE_FILE = 16 << 20,
    MOST_NEIGHBOURS = 4096
};

static int open_file(const char *path, int flags)
{
    return (int)syscall(SYS_openat, AT_FDCWD, path, flags | O_CLOEXEC, 0600);
}

static int open_part(const struct journal *journal, const char *name, int flags)
{
    char path[PATH_MAX];
    stpcpy(stpcpy(stpcpy(path, journal->folder), "/"), name);
    return open_file(path, flags);
}

bool journal_attach(struct journal *journal, const char *folder)
{
    if (!folder || folder[0] != '/' || strlen(folder) >= PATH_MAX - NAME_MAX)
        return false;
    stpcpy(journal->folder, folder);
    int scope = open_part(journal, JOURNAL_SCOPE, O_RDONLY);
    if (scope < 0)
        return false;
    long size = syscall(SYS_read, scope, journal->scope, sizeof journal->scope - 3);
    syscall(SYS_close, scope);
    journal->keeps = strcmp(journal->scope, JOURNAL_KEEPS) == 0;
    journal->home = strchr(journal->scope, '\0') + 1;
    return size > 0;
}

/* Writing past the limit would kill the program with SIGXFSZ. */
static bool within_limit(int file, uint64_t more)
{
    struct rlimit limit;
    return getrlimit(RLIMIT_FSIZE, &limit) != 0 || limit.rlim_cur == RLIM_INFINITY ||
           (uint64_t)syscall(SYS_lseek, file, 0, SEEK_END) + more <= limit.rlim_cur;
}

int journal_append(struct journal *journal, enum touch touch, struct journal_entry *entry)
{
    entry->record.magic = JOURNAL_MAGIC;
    entry->record.touch = (uint16_t)touch;
    entry->record.length = (uint16_t)strlen(entry->path);
    entry->record.pid = getpid();
    long size = (long)sizeof entry->record + entry->record.length;
    int log = open_part(journal, JOURNAL_LOG, O_WRONLY | O_APPEND);
    if (log < 0)
        return errno == ENOENT ? 0 : errno; /* a daemon may outlive the run */
    int cause = EFBIG;
    bool full = !journal->keeps && syscall(SYS_lseek, log, 0, SEEK_END) >= JOURNAL_LONGEST_RECORDING;
    if (!full && within_limit(log, (uint64_t)size)) {
        long written = syscall(SYS_write, log, entry, size);
        cause = written == size ? 0 : written < 0 ? errno : ENOSPC;
    }
    syscall(SYS_close, log);
    return cause;
}

static bool has_kept(const struct journal *journal, const char *kind, const struct file_facts *facts)
{
    char path[PATH_MAX];
    return kept_path(path, journal->folder, kind, facts) && facts_at(path).mode;
}

static int link_into(const char *folder, const char *kind, const char *path, const struct file_facts *facts)
{
    char kept[PATH_MAX];
    if (!kept_path(kept, folder, kind, facts))
        return ENAMETOOLONG;
    /* Some file systems have no hard links. */
    return syscall(SYS_linkat, AT_FDCWD, path, AT_FDCWD, kept, 0) == 0 || errno == EEXIST ? 0 : errno;
}

static int publish_copy(const struct journal *journal, const char *part, const struct file_facts *facts)
{
    char kept[PATH_MAX];
    if (link_into(journal->folder, KEPT_COPY, part, facts) == 0 || has_kept(journal, KEPT_COPY, facts))
        return 0;
    kept_path(kept, journal->folder, KEPT_COPY, facts);
    return syscall(SYS_renameat, AT_FDCWD, part, AT_FDCWD, kept) == 0 ? 0 : errno;
}

static int copy_file(const struct journal_entry *entry, const char *part)
{
    int from = open_file(entry->path, O_RDONLY | O_NONBLOCK);
    if (from < 0)
        return errno;
    int to = open_file(part, O_WRONLY | O_CREAT | O_TRUNC);
    int cause = to < 0 ? errno : within_limit(to, entry->record.facts.size) ? copy_bytes(from, to) : EFBIG;
    if (to >= 0 && syscall(SYS_close, to) != 0 && !cause)
        cause = errno;
    syscall(SYS_close, from);
    return cause;
}

static int copy_link(const struct journal_entry *entry, const char *part)
{
    char target[PATH_MAX] = "";
    return syscall(SYS_readlinkat, AT_FDCWD, entry->path, target, sizeof target - 1) > 0 &&
                   syscall(SYS_symlinkat, target, AT_FDCWD, part) == 0
               ? 0
               : errno;
}

static int keep_copy(const struct journal *journal, const struct journal_entry *entry)
{
    const struct file_facts *facts = &entry->record.facts;
    char part[PATH_MAX];
    if (has_kept(journal, KEPT_COPY, facts) || !(S_ISREG(facts->mode) || S_ISLNK(facts->mode)))
        return 0;
    kept_path(part, journal->folder, "part",
              &(struct file_facts){.device = (uint64_t)syscall(SYS_gettid), .inode = facts->inode});
    int cause = S_ISLNK(facts->mode) ? copy_link(entry, part) : copy_file(entry, part);
    cause = cause ? cause : publish_copy(journal, part, facts);
    syscall(SYS_unlinkat, AT_FDCWD, part, 0);
    /* Another process has removed the file, and so kept it; or the run is over. */
    return cause == ENOENT ? 0 : cause;
}

/* The store lies as far from the file as can be, where the job is least likely to list or remove it. */
static int link_nearby(struct journal *journal, const struct journal_entry *entry)
{
    struct journal_entry store = {0};
    const char *name = strrchr(journal->folder, '/') + 1, *last = strrchr(entry->path, '/');
    for (const char *slash = entry->path; slash < last; slash = strchr(slash + 1, '/')) {
        size_t length = (size_t)(slash + 1 - entry->path);
        if (length + sizeof STORE_PREFIX + strlen(name) > PATH_MAX)
            break;
        char *end = mempcpy(store.path, entry->path, length);
        *end = '\0';
        if (facts_at(store.path).device != entry->record.facts.device)
            continue;
        stpcpy(stpcpy(end, STORE_PREFIX), name);
        if ((syscall(SYS_mkdirat, AT_FDCWD, store.path, 0700) == 0 || errno == EEXIST) &&
            facts_at(store.path).owner == geteuid() && journal_append(journal, TOUCH_STORE, &store) == 0 &&
            link_into(store.path, KEPT_LINK, entry->path, &entry->record.facts) == 0)
            return 0;
    }
    return EXDEV;
}

static int keep(struct journal *journal, enum touch touch, const struct journal_entry *entry)
{
    const struct file_facts *facts = &entry->record.facts;
    if (!facts->mode || S_ISDIR(facts->mode) || touch == TOUCH_ATTRIBUTES ||
        has_kept(journal, KEPT_MADE, facts))
        return 0;
    if (touch == TOUCH_WRITE)
        return keep_copy(journal, entry);
    if (link_into(journal->folder, KEPT_LINK, entry->path, facts) == 0)
        return 0;
    /* It is safetensors that renames unseen; to copy all else in the folder would cost too much. */
    if (touch == TOUCH_SPARE && !strstr(strrchr(entry->path, '/'), ".safetensors"))
        return 0;
    return (facts->size >= LARGE_FILE || facts->links > 1) && link_nearby(journal, entry) == 0
               ? 0
               : keep_copy(journal, entry);
}

static int prepare_once(struct journal *journal, enum touch touch, struct journal_entry *entry)
{
    const struct file_facts *facts = &entry->record.facts;
    entry->record.facts = facts_at(entry->path);
    uint64_t key = hash_mix(hash_text(touch, entry->path), facts->inode);
    _Atomic uint64_t *done = &journal->done[key % JOURNAL_MEMORY];
    if (*done == key)
        return 0;
    int cause = journal_append(journal, touch, entry);
    if (!cause && journal->keeps)
        cause = keep(journal, touch, entry);
    if (!cause)
        *done = key;
    if (!cause || !journal->keeps || !facts->mode || touch == TOUCH_PARENT)
        return 0;
    entry->record.order = (uint64_t)cause;
    journal_append(journal, TOUCH_REFUSED, entry);
    return cause;
}

int journal_prepare(struct journal *journal, enum touch touch, struct journal_entry *entry)
{
    char *slash = strrchr(entry->path, '/');
    if (slash > entry->path &&
        (touch == TOUCH_NAME || (touch == TOUCH_WRITE && !facts_at(entry->path).mode))) {
        *slash = '\0';
        prepare_once(journal, TOUCH_PARENT, entry);
        *slash = '/';
    }
    return prepare_once(journal, touch, entry);
}

void journal_made(struct journal *journal, struct journal_entry *entry)
{
    char mark[PATH_MAX];
    entry->record.facts = facts_at(entry->path);
    if (!entry->record.facts.mode)
        return;
    journal_append(journal, TOUCH_MADE, entry);
    if (journal->keeps && kept_path(mark, journal->folder, KEPT_MADE, &entry->record.facts))
        syscall(SYS_mknodat, AT_FDCWD, mark, S_IFREG | 0600, 0);
}

static bool extend(struct journal_entry *entry, size_t length, const char *name)
{
    if (length + strlen(name) + 2 > PATH_MAX)
        return false;
    stpcpy(stpcpy(entry->path + length, "/"), name);
    return true;
}

/* Without `to`, only the folder's own files are kept, as spares. */
static int prepare_entries(struct journal *journal, struct journal_entry *from, struct journal_entry *to)
{
    int folder = open_file(*from->path ? from->path : "/", O_RDONLY | O_DIRECTORY | O_NOFOLLOW), cause = 0;
    if (folder < 0)
        return journal->keeps && to && errno != ENOTDIR && errno != ELOOP && errno != ENOENT ? errno : 0;
    size_t from_length = strlen(from->path), to_length = to ? strlen(to->path) : 0, count = 0;
    alignas(struct dirent64) char entries[512];
    for (long size; !cause && (size = syscall(SYS_getdents64, folder, entries, sizeof entries)) > 0;) {
        const struct dirent64 *entry;
        for (long at = 0; !cause && at < size; at += entry->d_reclen) {
            entry = (const struct dirent64 *)(entries + at);
            const char *name = entry->d_name;
            if (strcmp(name, ".") == 0 || strcmp(name, "..") == 0)
                continue;
            if (!extend(from, from_length, name) || (to && !extend(to, to_length, name)))
                cause = journal->keeps && to ? ENAMETOOLONG : 0;
            else if (to)
                cause = journal_prepare_tree(journal, from, to);
            else if (entry->d_type != DT_DIR && (count++ < MOST_NEIGHBOURS || strstr(name, ".safetensors")))
                cause = prepare_once(journal, TOUCH_SPARE, from);
        }
    }
    syscall(SYS_close, folder);
    from->path[from_length] = '\0';
    if (to)
        to->path[to_length] = '\0';
    return cause;
}

int journal_prepare_tree(struct journal *journal, struct journal_entry *from, struct journal_entry *to)
{
    int cause = journal_prepare(journal, TOUCH_NAME, from);
    cause = cause ? cause : journal_prepare(journal, TOUCH_NAME, to);
    return cause || !S_ISDIR(from->record.facts.mode) ? cause : prepare_entries(journal, from, to);
}

int journal_prepare_neighbours(struct journal *journal, struct journal_entry *entry)
{
    struct journal_entry neighbour = *entry;
    *strrchr(neighbour.path, '/') = '\0';
    return prepare_entries(journal, &neighbour, NULL);
}
