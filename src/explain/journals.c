#include "explain/journals.h"

#include "job/recipes.h"
#include "job/variables.h"
#include "report/terminal.h"
#include "util/folders.h"
#include "util/hash.h"
#include "util/text.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <sys/file.h>
#include <sys/resource.h>
#include <unistd.h>

enum {
    /* So that a refusal can still be written down when the disk is full. */
    RESERVED_LOG_BYTES = 256 << 10,
    /* A file may be written for so long after the journal's last record, and still be the run's. */
    LATE_SECONDS = 600
};

/* People point these at all of their scratch space too, so a whole folder counts only if it is named like a
 * cache. */
static const struct {
    const char *variable, *part;
} cache_variables[] = {
    {"XDG_CACHE_HOME"},       {"PYTHONPYCACHEPREFIX"},       {"CCACHE_DIR"},
    {"CUDA_CACHE_PATH"},      {"TRITON_CACHE_DIR"},          {"TORCHINDUCTOR_CACHE_DIR"},
    {"TORCH_EXTENSIONS_DIR"}, {"JAX_COMPILATION_CACHE_DIR"}, {"NUMBA_CACHE_DIR"},
    {"HF_HUB_CACHE"},         {"HF_DATASETS_CACHE"},         {"TORCH_HOME", "/hub"},
    {"HF_HOME", "/hub"},      {"HF_HOME", "/datasets"},      {"HF_HOME", "/modules"},
    {"HF_HOME", "/xet"},
};

bool journals_directory(char path[PATH_MAX])
{
    if (!recipes_directory(path))
        return false;
    stpcpy(strrchr(path, '/'), "/journals");
    return true;
}

/* The folder need not exist yet. */
static bool resolve_ahead(const char *folder, char resolved[PATH_MAX])
{
    char whole[PATH_MAX], start[PATH_MAX];
    snprintf(whole, sizeof whole, "%s/%s", folder[0] == '/' ? "/." : ".", folder);
    for (size_t length = strlen(whole); length > 1 && whole[length - 1] == '/';)
        whole[--length] = '\0';
    memcpy(start, whole, sizeof start);
    while (!realpath(start, resolved)) {
        if (!strchr(start, '/'))
            return false;
        *strrchr(start, '/') = '\0';
    }
    size_t length = strlen(resolved);
    snprintf(resolved + length, PATH_MAX - length, "%s", whole + strlen(start));
    return true;
}

static void leave_alone(FILE *scope, const char *folder, const char *home)
{
    char resolved[PATH_MAX];
    if (resolve_ahead(folder, resolved) && !path_below(home, resolved) &&
        (size_t)ftell(scope) + strlen(resolved) < JOURNAL_SCOPE_SIZE - NAME_MAX)
        fprintf(scope, "%s%c", resolved, '\0');
}

static bool write_scope(const char *folder, bool keeps, const char *own)
{
    char home[PATH_MAX], path[PATH_MAX];
    struct rlimit limit;
    if (!getcwd(home, sizeof home) || getrlimit(RLIMIT_FSIZE, &limit) != 0)
        return false;
    errno = EFBIG;
    snprintf(path, sizeof path, "%s/" JOURNAL_SCOPE, folder);
    FILE *scope = limit.rlim_cur >= JOURNAL_SCOPE_SIZE ? fopen(path, "wxe") : NULL;
    if (!scope)
        return false;
    fprintf(scope, "%s%c%s%c", keeps ? JOURNAL_KEEPS : JOURNAL_RECORDS, '\0', home, '\0');
    leave_alone(scope, folder, home);
    if (own)
        leave_alone(scope, own, home);
    if (recipes_directory(path)) {
        *strrchr(path, '/') = '\0';
        leave_alone(scope, path, home);
    }
    for (size_t i = 0; i < COUNT_OF(cache_variables); i++) {
        const char *value = getenv(cache_variables[i].variable), *part = cache_variables[i].part;
        if (value && *value && (part || strcasestr(value, "cache"))) {
            snprintf(path, sizeof path, "%s%s", value, part ? part : "");
            leave_alone(scope, path, home);
        }
    }
    return fclose(scope) == 0;
}

/* A journal is in use for as long as its log is locked. */
static int open_log(const char *folder, int flags)
{
    char path[PATH_MAX];
    snprintf(path, sizeof path, "%s/" JOURNAL_LOG, folder);
    return open(path, O_RDWR | O_NOFOLLOW | O_CLOEXEC | flags, 0600);
}

static void name_prefix(char prefix[HOST_NAME_SIZE + 1])
{
    host_name(prefix);
    stpcpy(prefix + strlen(prefix), "@");
}

struct open_journal *journal_begin(const char *parent, bool keeps, const char *own, struct error *error)
{
    char folder[PATH_MAX], prefix[HOST_NAME_SIZE + 1];
    struct open_journal *open = allocate(1, sizeof *open);
    name_prefix(prefix);
    snprintf(folder, sizeof folder, "%s/%sXXXXXX", parent, prefix);
    make_parents(folder, 0700);
    bool made = mkdtemp(folder);
    open->lock = made ? open_log(folder, O_CREAT | O_EXCL) : -1;
    if (open->lock >= 0) {
        /* Where there are no locks, nobody else gets this one either. */
        flock(open->lock, LOCK_EX);
        if (write_scope(folder, keeps, own) && journal_attach(&open->journal, folder)) {
            if (keeps)
                fallocate(open->lock, FALLOC_FL_KEEP_SIZE, 0, RESERVED_LOG_BYTES);
            return open;
        }
    }
    error_set(error, "cannot keep a journal of the run's files in %s: %s", parent, strerror(errno));
    if (open->lock >= 0)
        close(open->lock);
    if (made)
        tree_remove(folder);
    free(open);
    return NULL;
}

void journal_end(struct open_journal *open, const struct footprint *footprint, bool remove)
{
    char scope[PATH_MAX];
    /* Without its scope, it is never undone again. */
    snprintf(scope, sizeof scope, "%s/" JOURNAL_SCOPE, open->journal.folder);
    unlink(scope);
    close(open->lock);
    for (size_t i = 0; remove && i < footprint->stores.count; i++)
        if (starts_with(strrchr(footprint->stores.items[i], '/') + 1, STORE_PREFIX))
            tree_remove(footprint->stores.items[i]);
    if (remove)
        tree_remove(open->journal.folder);
    free(open);
}

static bool writes_to(pid_t pid, const char *folder)
{
    char path[sizeof "/proc/2147483647/environ"], *entry = NULL;
    size_t room = 0;
    bool found = false;
    snprintf(path, sizeof path, "/proc/%d/environ", (int)pid);
    FILE *environment = fopen(path, "re");
    while (environment && !found && getdelim(&entry, &room, '\0', environment) > 0)
        found = starts_with(entry, VARIABLE_JOURNAL "=") && strcmp(strchr(entry, '=') + 1, folder) == 0;
    if (environment)
        fclose(environment);
    free(entry);
    return found;
}

static pid_t find_survivor(const struct footprint *footprint, const char *folder)
{
    for (size_t i = 0; i < footprint->processes.count; i++)
        if (writes_to(footprint->processes.items[i], folder))
            return footprint->processes.items[i];
    return 0;
}

static bool recover(const struct open_journal *open, const struct footprint *footprint)
{
    const char *folder = open->journal.folder;
    struct arena arena = {0};
    struct names names = {0};
    struct stat log;
    for (size_t i = 0; i < footprint->files.count; i++) {
        const struct file_use *use = footprint->files.items[i];
        if (use->changed && use->before.mode && !S_ISDIR(use->before.mode))
            names_add(&arena, &names, use->path);
    }
    bool whole = true;
    /* What a run only created stays, as it does after `check`. */
    if (names.count > 0 && fstat(open->lock, &log) == 0) {
        const char *output = arena_format(&arena, "%s.output", folder);
        print_message("an earlier ndbisect was killed during a run, which had changed %s; putting that back",
                      names_text(&arena, &names));
        whole = journal_undo(
            &open->journal, footprint,
            &(struct undo_request){output, facts_of(&log).modified + LATE_SECONDS * INT64_C(1000000000)});
        if (facts_at(output).mode)
            print_message("what was there instead is now in %s", output);
    }
    arena_free(&arena);
    return whole;
}

static void recover_if_abandoned(const char *folder)
{
    struct open_journal *open = allocate(1, sizeof *open);
    open->lock = open_log(folder, 0);
    struct footprint *footprint =
        open->lock >= 0 && flock(open->lock, LOCK_EX | LOCK_NB) == 0 && journal_attach(&open->journal, folder)
            ? footprint_read(&open->journal)
            : NULL;
    pid_t survivor = footprint && open->journal.keeps ? find_survivor(footprint, folder) : 0;
    if (survivor)
        print_message(
            "an earlier ndbisect was killed, and its run in %s goes on as process %d; once that has "
            "ended, the next ndbisect will put back the files that it changed",
            footprint->home, (int)survivor);
    if (footprint && !survivor) {
        journal_end(open, footprint, !open->journal.keeps || recover(open, footprint));
    } else {
        if (open->lock >= 0)
            close(open->lock);
        free(open);
    }
    footprint_free(footprint);
}

void journals_recover(const char *parent)
{
    char prefix[HOST_NAME_SIZE + 1], folder[PATH_MAX];
    name_prefix(prefix);
    DIR *directory = opendir(parent);
    for (const struct dirent *entry; directory && (entry = readdir(directory));) {
        snprintf(folder, sizeof folder, "%s/%s", parent, entry->d_name);
        /* Its paths are those of the host that made it. */
        if (starts_with(entry->d_name, prefix) &&
            strlen(entry->d_name) == strlen(prefix) + strlen("XXXXXX") && facts_at(folder).owner == geteuid())
            recover_if_abandoned(folder);
    }
    if (directory)
        closedir(directory);
}
