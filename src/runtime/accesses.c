#include "runtime/accesses.h"

#include "job/variables.h"
#include "runtime/runtime.h"
#include "runtime/stacks.h"
#include "trace/names.h"
#include "util/hash.h"
#include "util/text.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <sys/auxv.h>
#include <sys/syscall.h>
#include <unistd.h>

#define PYTHON_CACHE "__pycache__/"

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

static int refuse(int cause, const char *path)
{
    if (cause)
        runtime_warn("%s may not be changed, since it could not be kept first: %s", path, strerror(cause));
    return cause;
}

/* Returns whether the change may go ahead. */
static bool consult(void (*work)(void *change), struct change *change)
{
    if (!has_journal() || !change->path)
        return true;
    int saved_errno = errno;
    run_aside(work, change);
    errno = change->refusal ? change->refusal : saved_errno;
    return !change->refusal;
}

static bool may_write(const char *path)
{
    struct file_facts facts = facts_at(path);
    return !facts.mode || (S_ISREG(facts.mode) &&
                           (geteuid() != getuid() || syscall(SYS_faccessat, AT_FDCWD, path, W_OK) == 0));
}

static void prepare(void *context)
{
    struct change *change = context;
    struct journal_entry entry;
    enum touch touch = change->touch;
    if (!locate(&entry, change->folder, change->path, change->follow) ||
        !journal_covers(&journal, entry.path) ||
        (touch == TOUCH_MADE ? facts_at(entry.path).mode != 0
                             : touch == TOUCH_WRITE && !may_write(entry.path)))
        return;
    change->refusal =
        refuse(journal_prepare(&journal, touch == TOUCH_MADE ? TOUCH_NAME : touch, &entry), entry.path);
    change->creates = !entry.record.facts.mode;
    /* Rust's tempfile crate, and so safetensors, writes such a file and renames it by a direct system call.
     */
    if (!change->refusal && change->exclusive && change->creates &&
        starts_with(strrchr(entry.path, '/'), "/.tmp"))
        change->refusal = refuse(journal_prepare_neighbours(&journal, &entry), "a file in that folder");
}

bool change_begin(struct change *change, enum touch touch, int folder, const char *path, bool follow)
{
    *change = (struct change){touch, folder, path, follow};
    return consult(prepare, change);
}

bool change_begin_open(struct change *change, int folder, const char *path, int flags)
{
    bool exclusive = flags & O_CREAT && flags & O_EXCL;
    bool writes = !exclusive && ((flags & O_ACCMODE) != O_RDONLY || flags & O_TRUNC);
    *change = (struct change){writes ? TOUCH_WRITE : TOUCH_MADE, folder, path,
                              !exclusive && !(flags & O_NOFOLLOW), .exclusive = exclusive};
    if (flags & (O_PATH | O_DIRECTORY) || ((flags & O_ACCMODE) == O_RDONLY && !(flags & (O_CREAT | O_TRUNC))))
        return true;
    return (path && name_is_trace_file(path)) || consult(prepare, change);
}

struct renaming {
    struct change from; /* first, so that it stands for the whole */
    int to_folder;
    const char *to;
    bool exchange;
};

static void prepare_rename(void *context)
{
    struct renaming *renaming = context;
    struct journal_entry source, target;
    if (!locate(&source, renaming->from.folder, renaming->from.path, false) ||
        !locate(&target, renaming->to_folder, renaming->to, false))
        return;
    /* What leaves a cache is new to the job; what enters one is lost to it. */
    bool covers_source = journal_covers(&journal, source.path);
    int cause = 0;
    if (covers_source || journal_covers(&journal, target.path))
        cause = journal_prepare_tree(&journal, &source, &target);
    if (!cause && renaming->exchange && covers_source)
        cause = journal_prepare_tree(&journal, &target, &source);
    renaming->from.refusal = refuse(cause, renaming->from.path);
}

bool change_begin_rename(int from_folder, const char *from, int to_folder, const char *to, bool exchange)
{
    struct renaming renaming = {{TOUCH_NAME, from_folder, from}, to_folder, to, exchange};
    return consult(prepare_rename, &renaming.from);
}

static void note_made(void *context)
{
    const struct change *change = context;
    struct journal_entry entry;
    if (!locate(&entry, change->folder, change->path, change->follow) ||
        !journal_covers(&journal, entry.path))
        return;
    if (!change->creates)
        journal_append(&journal, TOUCH_NAME, &entry);
    journal_made(&journal, &entry);
}

void change_end(struct change *change, bool succeeded)
{
    if (succeeded && change->creates)
        consult(note_made, change);
}

void change_made(const char *path)
{
    consult(note_made, &(struct change){TOUCH_MADE, AT_FDCWD, path});
}

/* A package's first file stands for the package. False for what is not the job's own. */
static bool worth_noting(enum touch touch, const char *path)
{
    const char *packages = strstr(path, "-packages/");
    if (packages) {
        const char *inner = strchr(strchr(packages, '/') + 1, '/');
        return touch == TOUCH_READ && inner && strcmp(inner, "/__init__.py") == 0;
    }
    for (size_t i = 0; path[0] == '/' && i < COUNT_OF(system_prefixes); i++)
        if (starts_with(path, system_prefixes[i]))
            return false;
    return !strstr(path, "/lib/python");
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

static void note(void *context)
{
    const struct change *access = context;
    struct journal_entry entry;
    if (!locate(&entry, access->folder, access->path, true) ||
        !(strstr(entry.path, "-packages/") || journal_covers(&journal, entry.path)))
        return;
    entry.record.facts = facts_at(entry.path);
    if (S_ISREG(entry.record.facts.mode))
        journal_append(&journal, access->touch, &entry);
}

/* Python reads a module from its cache, so the source stands for it. */
static void note_source(void *context)
{
    const struct change *access = context;
    char source[PATH_MAX];
    const char *cache = strstr(access->path, PYTHON_CACHE), *name = cache + strlen(PYTHON_CACHE);
    stpcpy(mempcpy(mempcpy(source, access->path, (size_t)(cache - access->path)), name, strcspn(name, ".")),
           ".py");
    if (worth_noting(TOUCH_READ, source) && afford(TOUCH_READ, access->folder, source))
        note(&(struct change){TOUCH_READ, access->folder, source});
}

void access_note(enum touch touch, int folder, const char *path)
{
    if (!has_journal() || !path || !*path)
        return;
    if (touch == TOUCH_READ && strstr(path, PYTHON_CACHE) && strlen(path) < PATH_MAX)
        consult(note_source, &(struct change){touch, folder, path});
    else if (worth_noting(touch, path) && afford(touch, folder, path))
        consult(note, &(struct change){touch, folder, path});
}
