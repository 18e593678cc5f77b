#include "runtime/accesses.h"

#include "job/variables.h"
#include "runtime/runtime.h"
#include "util/hash.h"
#include "util/text.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <sys/auxv.h>
#include <sys/syscall.h>
#include <unistd.h>

enum {
    MOST_NOTES = 8192,
    MOST_IN_FOLDER = 256,
    FOLDERS = 1024
};

static const char *const system_prefixes[] = {"/proc/",    "/sys/", "/dev/",       "/etc/",
                                              "/run/",     "/lib/", "/lib64/",     "/usr/lib",
                                              "/usr/bin/", "/bin/", "/usr/share/", "/usr/local/lib/"};

static struct journal journal;
static _Atomic enum {
    UNKNOWN,
    ABSENT,
    PRESENT
} state;

/* For reads and for looks. */
static struct budget {
    atomic_uint notes;
    atomic_ushort in_folder[FOLDERS];
} budgets[2];

/* Another library's constructor may write a file before this library's has run. */
static bool has_journal(void)
{
    if (state == UNKNOWN && environ) {
        int saved_errno = errno;
        state = journal_attach(&journal, getenv(VARIABLE_JOURNAL)) ? PRESENT : ABSENT;
        errno = saved_errno;
    }
    return state == PRESENT;
}

bool changes_are_kept(void)
{
    return has_journal() && journal.keeps;
}

__attribute__((constructor(102))) static void note_program(void)
{
    if (!has_journal())
        return;
    const char *program = (const char *)getauxval(AT_EXECFN); // NOLINT(performance-no-int-to-ptr)
    access_note(TOUCH_READ, AT_FDCWD, program);
    /* Whether the job lives is told by the processes in the log. */
    if (journal.keeps) {
        int saved_errno = errno;
        journal_append(&journal, TOUCH_LOOK, &(struct journal_entry){.path = "/"});
        errno = saved_errno;
    }
}

static bool locate(struct journal_entry *entry, int folder, const char *path, bool follow)
{
    struct op_stamp position = record_position();
    entry->record = (struct journal_record){.step = position.step, .order = position.order};
    return path_resolve(folder, path, follow, entry->path);
}

static bool permit(int cause, const char *path, int saved_errno)
{
    if (cause)
        runtime_warn("%s may not be changed, since it could not be kept first: %s", path, strerror(cause));
    errno = cause ? cause : saved_errno;
    return !cause;
}

static bool may_write(const char *path)
{
    struct file_facts facts = facts_at(path);
    return !facts.mode || (S_ISREG(facts.mode) &&
                           (geteuid() != getuid() || syscall(SYS_faccessat, AT_FDCWD, path, W_OK) == 0));
}

bool change_begin(struct change *change, enum touch touch, int folder, const char *path, bool follow)
{
    struct journal_entry *entry = &change->entry;
    change->creates = false;
    if (!has_journal())
        return true;
    int saved_errno = errno, cause = 0;
    if (locate(entry, folder, path, follow) && journal_covers(&journal, entry->path) &&
        (touch == TOUCH_MADE ? !facts_at(entry->path).mode
                             : touch != TOUCH_WRITE || may_write(entry->path))) {
        cause = journal_prepare(&journal, touch == TOUCH_MADE ? TOUCH_NAME : touch, entry);
        change->creates = !entry->record.facts.mode;
    }
    return permit(cause, entry->path, saved_errno);
}

bool change_begin_open(struct change *change, int folder, const char *path, int flags)
{
    bool exclusive = flags & O_CREAT && flags & O_EXCL;
    change->creates = false;
    if (flags & (O_PATH | O_DIRECTORY) || ((flags & O_ACCMODE) == O_RDONLY && !(flags & (O_CREAT | O_TRUNC))))
        return true;
    bool writes = !exclusive && ((flags & O_ACCMODE) != O_RDONLY || flags & O_TRUNC);
    if (!change_begin(change, writes ? TOUCH_WRITE : TOUCH_MADE, folder, path,
                      !exclusive && !(flags & O_NOFOLLOW)))
        return false;
    /* Rust's tempfile crate, and so safetensors, writes such a file and renames it by a direct system call.
     */
    if (!exclusive || !change->creates || !starts_with(strrchr(change->entry.path, '/'), "/.tmp"))
        return true;
    int saved_errno = errno;
    return permit(journal_prepare_neighbours(&journal, &change->entry), "a file in that folder", saved_errno);
}

bool change_begin_rename(int from_folder, const char *from, int to_folder, const char *to, bool exchange)
{
    struct journal_entry source, target;
    if (!has_journal())
        return true;
    int saved_errno = errno, cause = 0;
    if (locate(&source, from_folder, from, false) && locate(&target, to_folder, to, false)) {
        /* What leaves a cache is new to the job; what enters one is lost to it. */
        bool covers_source = journal_covers(&journal, source.path);
        if (covers_source || journal_covers(&journal, target.path))
            cause = journal_prepare_tree(&journal, &source, &target);
        if (!cause && exchange && covers_source)
            cause = journal_prepare_tree(&journal, &target, &source);
    }
    return permit(cause, from, saved_errno);
}

void change_end(struct change *change, bool succeeded)
{
    if (!succeeded || !change->creates)
        return;
    int saved_errno = errno;
    journal_made(&journal, &change->entry);
    errno = saved_errno;
}

void change_made(const char *path)
{
    struct journal_entry entry;
    if (!has_journal())
        return;
    int saved_errno = errno;
    if (locate(&entry, AT_FDCWD, path, false) && journal_covers(&journal, entry.path)) {
        journal_append(&journal, TOUCH_NAME, &entry);
        journal_made(&journal, &entry);
    }
    errno = saved_errno;
}

/* Python reads a module from its cache, so the source stands for it; and a package's first file stands for
 * the package. Returns NULL for what is not the job's own. */
static const char *worth_noting(enum touch touch, const char *path, char source[PATH_MAX])
{
    const char *cache = strstr(path, "__pycache__/"), *packages = strstr(path, "-packages/");
    if (cache && touch == TOUCH_READ && strlen(path) < PATH_MAX) {
        const char *name = strchr(cache, '/') + 1;
        stpcpy(mempcpy(mempcpy(source, path, (size_t)(cache - path)), name, strcspn(name, ".")), ".py");
        packages = packages ? source + (packages - path) : NULL;
        path = source;
    }
    if (packages) {
        const char *inner = strchr(strchr(packages, '/') + 1, '/');
        return touch == TOUCH_READ && inner && strcmp(inner, "/__init__.py") == 0 ? path : NULL;
    }
    for (size_t i = 0; path[0] == '/' && i < COUNT_OF(system_prefixes); i++)
        if (starts_with(path, system_prefixes[i]))
            return NULL;
    return strstr(path, "/lib/python") ? NULL : path;
}

static bool afford(enum touch touch, int folder, const char *path)
{
    struct budget *budget = &budgets[touch == TOUCH_LOOK];
    const char *slash = strrchr(path, '/');
    uint64_t key = hash_text(hash_mix(touch, (uint64_t)folder), path);
    atomic_ushort *in_folder =
        &budget->in_folder[hash_bytes(0, path, slash ? (size_t)(slash - path) : 0) % FOLDERS];
    if (budget->notes >= MOST_NOTES || *in_folder >= MOST_IN_FOLDER ||
        atomic_exchange(&journal.done[key % JOURNAL_MEMORY], key) == key)
        return false;
    budget->notes++;
    ++*in_folder;
    return true;
}

static __attribute__((noinline)) void note(enum touch touch, int folder, const char *path)
{
    char source[PATH_MAX];
    struct journal_entry entry;
    path = worth_noting(touch, path, source);
    if (!path || !afford(touch, folder, path) || !locate(&entry, folder, path, true) ||
        !(strstr(entry.path, "-packages/") || journal_covers(&journal, entry.path)))
        return;
    entry.record.facts = facts_at(entry.path);
    if (S_ISREG(entry.record.facts.mode))
        journal_append(&journal, touch, &entry);
}

void access_note(enum touch touch, int folder, const char *path)
{
    if (!has_journal() || !path || !*path)
        return;
    int saved_errno = errno;
    note(touch, folder, path);
    errno = saved_errno;
}
