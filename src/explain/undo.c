#include "explain/journals.h"

#include "report/terminal.h"
#include "util/folders.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <unistd.h>

enum {
    NANOSECONDS = 1000000000,
    MOST_COMPLAINTS = 10
};

struct undoing {
    const struct journal *journal;
    const struct footprint *footprint;
    const struct undo_request *request;
    size_t failures;
};

struct kept {
    char link[PATH_MAX], copy[PATH_MAX]; /* "" if there is none */
};

static bool find_in(char path[PATH_MAX], const char *folder, const char *kind, const struct file_facts *facts)
{
    if (!kept_path(path, folder, kind, facts) || !facts_at(path).mode)
        *path = '\0';
    return *path;
}

static struct kept find_kept(const struct undoing *undoing, const struct file_use *use)
{
    struct kept kept;
    find_in(kept.link, undoing->journal->folder, KEPT_LINK, &use->before);
    for (size_t i = 0; !*kept.link && i < undoing->footprint->stores.count; i++)
        find_in(kept.link, undoing->footprint->stores.items[i], KEPT_LINK, &use->before);
    /* On an overlay, a file may get another inode when it is first linked. */
    if (!find_in(kept.copy, undoing->journal->folder, KEPT_COPY, &use->before) && *kept.link) {
        struct file_facts linked = facts_at(kept.link);
        find_in(kept.copy, undoing->journal->folder, KEPT_COPY, &linked);
    }
    return kept;
}

static void complain(struct undoing *undoing, const struct file_use *use, const char *reason)
{
    struct kept kept = find_kept(undoing, use);
    const char *place = *kept.copy ? kept.copy : kept.link;
    if (undoing->failures++ < MOST_COMPLAINTS)
        print_message("%s was not put back: %s%s%s", use->path, reason, *place ? "; what it held is in " : "",
                      place);
}

/* Returns 0 or an errno. */
static int copy_file(const char *from, const char *to, int flags, mode_t mode)
{
    char target[PATH_MAX] = "";
    if (S_ISLNK(facts_at(from).mode))
        return readlink(from, target, sizeof target - 1) > 0 && symlink(target, to) == 0 ? 0 : errno;
    int source = open(from, O_RDONLY | O_NONBLOCK | O_CLOEXEC);
    if (source < 0)
        return errno;
    int destination = open(to, O_WRONLY | O_NOFOLLOW | O_CLOEXEC | flags, mode);
    int cause = destination < 0 ? errno : copy_bytes(source, destination);
    if (destination >= 0 && close(destination) != 0 && !cause)
        cause = errno;
    if (destination >= 0 && cause && flags & O_EXCL)
        unlink(to);
    close(source);
    return cause;
}

/* `goes` if the file is about to be removed. */
static void save_output(const struct undoing *undoing, const struct file_use *use, bool goes)
{
    char path[PATH_MAX];
    const char *output = undoing->request->output, *name = footprint_name(undoing->footprint, use->path);
    if (!output || snprintf(path, sizeof path, "%s/%s", output, name) >= PATH_MAX)
        return;
    make_parents(path, 0700);
    struct file_facts facts = facts_at(use->path);
    /* One with other names may be a file from before the run, which is yet to be put back. */
    if (!goes || facts.links > 1 || link(use->path, path) != 0)
        if (S_ISREG(facts.mode) || S_ISLNK(facts.mode))
            copy_file(use->path, path, O_CREAT | O_EXCL, (facts.mode & 0777) | S_IRUSR);
}

/* No read lease is given on a file that is open for writing, and the run's own processes have ended. */
static bool has_writer(const char *path)
{
    int file = open(path, O_RDONLY | O_NONBLOCK | O_NOFOLLOW | O_CLOEXEC);
    if (file < 0)
        return false;
    /* The usual signal for a broken lease would end this process. */
    bool written =
        fcntl(file, F_SETSIG, SIGURG) == 0 && fcntl(file, F_SETLEASE, F_RDLCK) != 0 && errno == EAGAIN;
    close(file);
    return written;
}

/* What another process wrote cannot be told from what the run did, so the whole file is saved. */
static void save_work_of_others(struct undoing *undoing, const struct file_use *use)
{
    char path[PATH_MAX];
    if (!S_ISREG(use->after.mode) || !(use->replaced_by_other || has_writer(use->path)))
        return;
    int cause = ENAMETOOLONG;
    if (snprintf(path, sizeof path, "%s.saved%s", undoing->journal->folder, use->path) < PATH_MAX) {
        make_parents(path, 0700);
        cause = use->replaced_by_other && link(use->path, path) == 0
                    ? 0
                    : copy_file(use->path, path, O_CREAT | O_EXCL, 0600);
    }
    print_message("another process wrote to %s during a run that is now undone; what it held %s %s",
                  use->path, cause ? "could not be saved:" : "is saved as", cause ? strerror(cause) : path);
}

static bool is_later_work(const struct undoing *undoing, const struct file_use *use)
{
    int64_t deadline = undoing->request->deadline;
    return deadline && use->after.mode && !S_ISDIR(use->after.mode) && use->after.modified > deadline;
}

static void open_up(struct undoing *undoing, const struct file_use *use)
{
    (void)undoing;
    struct file_facts now = facts_now(use->path);
    if (S_ISDIR(now.mode) && (now.mode & S_IRWXU) != S_IRWXU)
        chmod(use->path, now.mode | S_IRWXU);
}

/* A folder that still holds something is left: the job did not put that there. */
static void clear(struct undoing *undoing, const struct file_use *use)
{
    struct file_facts now = facts_now(use->path);
    if (!now.mode || (S_ISDIR(now.mode) && S_ISDIR(use->before.mode)) ||
        (facts_same_file(&now, &use->before) && (now.mode & S_IFMT) == (use->before.mode & S_IFMT) &&
         !S_ISLNK(now.mode)))
        return;
    if (S_ISDIR(now.mode)) {
        rmdir(use->path);
        return;
    }
    struct kept kept = find_kept(undoing, use);
    if (use->before.mode && !S_ISDIR(use->before.mode) && !*kept.link && !*kept.copy)
        return;
    save_output(undoing, use, true);
    if (unlink(use->path) != 0)
        complain(undoing, use, strerror(errno));
}

/* In place, so that the file keeps its other names and its extended attributes. */
static int refill(const struct undoing *undoing, const struct file_use *use, const char *copy)
{
    struct file_facts now = facts_at(use->path);
    if ((now.mode & (S_IRUSR | S_IWUSR)) != (S_IRUSR | S_IWUSR))
        chmod(use->path, now.mode | S_IRUSR | S_IWUSR);
    if (facts_same_file(&use->after, &use->before))
        save_output(undoing, use, false);
    return files_equal(copy, use->path) ? 0 : copy_file(copy, use->path, O_TRUNC, 0);
}

static void bring_back(struct undoing *undoing, const struct file_use *use)
{
    struct file_facts now = facts_at(use->path);
    if (!use->before.mode || (S_ISDIR(now.mode) && S_ISDIR(use->before.mode)))
        return;
    if (S_ISDIR(use->before.mode)) {
        if (mkdir(use->path, S_IRWXU) != 0)
            complain(undoing, use, strerror(errno));
        return;
    }
    struct kept kept = find_kept(undoing, use);
    int cause = 0;
    if (now.mode && !facts_same_file(&now, &use->before))
        cause = *kept.link || *kept.copy ? EEXIST : ENODATA;
    else if (!now.mode && (!*kept.link || link(kept.link, use->path) != 0))
        cause = *kept.copy || *kept.link
                    ? copy_file(*kept.copy ? kept.copy : kept.link, use->path, O_CREAT | O_EXCL, 0600)
                    : ENODATA;
    else if (*kept.copy && S_ISREG(use->before.mode))
        cause = refill(undoing, use, kept.copy);
    if (cause && (S_ISREG(use->before.mode) || S_ISLNK(use->before.mode)))
        complain(undoing, use,
                 cause == ENODATA ? "it was replaced before it could be kept" : strerror(cause));
}

static struct timespec time_of(int64_t nanoseconds)
{
    int64_t rest = (nanoseconds % NANOSECONDS + NANOSECONDS) % NANOSECONDS;
    return (struct timespec){(nanoseconds - rest) / NANOSECONDS, rest};
}

static void restore_attributes(const struct file_use *use)
{
    const struct file_facts *before = &use->before, now = facts_now(use->path);
    /* The times of a folder that everyone shares are not the job's. */
    if (!now.mode || (now.mode & S_IFMT) != (before->mode & S_IFMT) ||
        (!use->changed && now.mode & S_ISVTX) || (S_ISREG(now.mode) && now.size != before->size))
        return;
    /* Only root may give a file away; the group is still worth having. */
    if ((now.owner != before->owner || now.group != before->group) && use->touched &&
        lchown(use->path, before->owner, before->group) != 0 &&
        lchown(use->path, (uid_t)-1, before->group) != 0)
        print_message("%s is back, but now belongs to you", use->path);
    if (now.mode != before->mode && use->touched && !S_ISLNK(now.mode))
        chmod(use->path, before->mode & ~(mode_t)S_IFMT);
    if (now.modified != before->modified)
        utimensat(AT_FDCWD, use->path,
                  (struct timespec[]){time_of(before->accessed), time_of(before->modified)},
                  AT_SYMLINK_NOFOLLOW);
}

static void visit_changes(struct undoing *undoing, bool backwards,
                          void (*visit)(struct undoing *, const struct file_use *))
{
    size_t count = undoing->footprint->files.count;
    for (size_t i = 0; i < count; i++) {
        const struct file_use *use = undoing->footprint->files.items[backwards ? count - 1 - i : i];
        if (use->changed && !is_later_work(undoing, use))
            visit(undoing, use);
    }
}

bool journal_undo(const struct journal *journal, const struct footprint *footprint,
                  const struct undo_request *request)
{
    struct undoing undoing = {journal, footprint, request};
    visit_changes(&undoing, false, open_up);
    visit_changes(&undoing, false, save_work_of_others);
    visit_changes(&undoing, true, clear);
    visit_changes(&undoing, false, bring_back);
    for (size_t i = footprint->files.count; i-- > 0;) {
        const struct file_use *use = footprint->files.items[i];
        if (!is_later_work(&undoing, use))
            restore_attributes(use);
        else if (use->changed && use->before.mode)
            complain(&undoing, use, "it has been written since");
    }
    if (undoing.failures > MOST_COMPLAINTS)
        print_message("nor were %zu more files, which are kept in %s", undoing.failures - MOST_COMPLAINTS,
                      journal->folder);
    return undoing.failures == 0;
}
