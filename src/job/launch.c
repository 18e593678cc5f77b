#include "job/launch.h"

#include "job/control.h"
#include "job/git.h"
#include "job/identity.h"
#include "job/recipes.h"
#include "job/variables.h"
#include "trace/captures.h"
#include "trace/extent.h"
#include "trace/marks.h"
#include "trace/names.h"
#include "trace/wrappers.h"
#include "trace/writer.h"
#include "util/folders.h"
#include "util/hash.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdalign.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

enum {
    NAME_SIZE = 160,
    FIXED_NOTES = 8
};

static bool make_directories(const char *directory, bool *made)
{
    if (!make_parents(directory, 0777))
        return false;
    *made = mkdir(directory, 0777) == 0;
    return *made || errno == EEXIST;
}

/* Parts of one job get the same JOB, and a SLOT that is the same only if they are the same part. */
static void name_launch(char name[NAME_SIZE], const struct launch_request *request,
                        struct attempt_identity *attempt)
{
    char host[HOST_NAME_SIZE], slot[NAME_SIZE] = "0", command[16] = "", stem[NAME_SIZE], suffix[32];
    uint64_t job;
    int rank, world_size;
    host_name(host);
    if (!identity_job(&job)) {
        struct timespec now;
        clock_gettime(CLOCK_REALTIME, &now);
        job = hash_mix(hash_bytes(hash_text(0, host), &now, sizeof now), (uint64_t)getpid());
    } else if (identity_rank(&rank, &world_size)) {
        snprintf(slot, sizeof slot, RANK_SLOT "%d", rank);
    } else if (getenv(VARIABLE_JOB)) {
        snprintf(slot, sizeof slot, "%s-%d.%08" PRIx32, host, (int)getpid(), process_id_space());
    } else {
        snprintf(slot, sizeof slot, "%s-0", host);
    }
    if (request->ignore_idle)
        snprintf(command, sizeof command, COMMAND_SEPARATOR "%d", (int)getpid());
    snprintf(stem, sizeof stem, "%08" PRIx32 "-%s", (uint32_t)job, slot);
    attempt_identify(attempt, request->directory, stem, request->command, request->ignore_idle);
    attempt_suffix(attempt, suffix, sizeof suffix);
    snprintf(name, NAME_SIZE, "%s%s%s" TRACE_SUFFIX, stem, suffix, command);
}

/* Whether a file that is there already leaves room for the launch called `name`. */
static bool may_share(const struct launch *launch, const struct launch_request *request, const char *name,
                      const char *other)
{
    struct attempt_mark mark = name_attempt(other), own = launch->attempt.mark;
    if (strcmp(name, other) == 0 || (request->ignore_idle && name_is_launch(other)))
        return true;
    if (mark.requeues != own.requeues || mark.restarts != own.restarts)
        return launch->attempt.resumes;
    return names_share_job(name, other) && !names_share_slot(name, other);
}

static bool refuse_other_run(const struct launch_request *request, struct error *error)
{
    return FAIL(error,
                "%s already holds the trace of another run: remove it, or choose another directory "
                "(parts of one job may share it if they have the same " VARIABLE_JOB ")",
                request->directory);
}

static bool check_directory(const struct launch *launch, const struct launch_request *request,
                            const char *name, struct error *error)
{
    DIR *directory = opendir(request->directory);
    if (!directory)
        return FAIL(error, "cannot record into %s: %s", request->directory, strerror(errno));
    bool usable = true;
    for (struct dirent *entry; usable && (entry = readdir(directory));) {
        const char *other = entry->d_name;
        if (strcmp(other, ".") == 0 || strcmp(other, "..") == 0 || starts_with(other, WRAPPER_FILE_PREFIX) ||
            strcmp(other, CAPTURE_FOLDER) == 0)
            continue;
        if (name_is_control(other))
            continue;
        if (!name_is_trace_file(other))
            usable = FAIL(error, "%s holds %s, which is not part of a trace: choose a new or empty directory",
                          request->directory, other);
        else if (!may_share(launch, request, name, other))
            usable = refuse_other_run(request, error);
    }
    closedir(directory);
    return usable;
}

static bool add_notes(struct writer *writer, const struct launch *launch,
                      const struct launch_request *request)
{
    size_t words = 0, count = 0;
    /* With {run} as it was given, the commands of two runs are the same. */
    char *const *command = request->rerun_command ? request->rerun_command : request->command;
    while (command[words])
        words++;
    struct note *notes = calloc(words + FIXED_NOTES + ATTEMPT_NOTES + EXTENT_SETTINGS, sizeof *notes);
    if (!notes)
        return false;
    for (size_t i = 0; i < words; i++)
        notes[count++] = (struct note){"launch.word", command[i]};

    char host[HOST_NAME_SIZE], commit[COMMIT_SIZE], now[32], steps[32];
    host_name(host);
    snprintf(now, sizeof now, "%lld", (long long)time(NULL));
    snprintf(steps, sizeof steps, "%ld", request->steps);
    notes[count++] = (struct note){"launch.version", NDBISECT_VERSION};
    notes[count++] = (struct note){"launch.time", now};
    notes[count++] = (struct note){"host", host};
    if (git_commit(commit))
        notes[count++] = (struct note){"git.commit", commit};
    if (*launch->recipe)
        notes[count++] = (struct note){RECIPE_NOTE, launch->recipe};
    if (request->steps)
        notes[count++] = (struct note){"launch.steps", steps};
    if (control_starts_paused())
        notes[count++] = (struct note){NOTE_PAUSED, PAUSED_REASON};
    if (request->unobserved)
        notes[count++] = (struct note){"launch.unobserved", request->unobserved};
    struct extent extent;
    struct error ignored;
    bool understood = extent_from_environment(&extent, &ignored);
    for (int i = 0; understood && i < EXTENT_SETTINGS; i++)
        if (extent.texts[i])
            notes[count++] = (struct note){extent_names[i].note, extent.texts[i]};
    count += attempt_notes(&launch->attempt, notes + count);
    bool added = writer_add_notes(writer, notes, count);
    free(notes);
    return added;
}

static bool create_file(struct launch *launch, const struct launch_request *request, struct error *error)
{
    struct writer *writer = writer_create(launch->path, FILE_LAUNCH);
    if (!writer && errno == EEXIST)
        return refuse_other_run(request, error);
    *launch->recipe = '\0';
    if (writer && !request->disposable)
        recipes_store(launch, request);
    bool written = writer && add_notes(writer, launch, request);
    if (!written) {
        error_set(error, "cannot record into %s: %s", request->directory, strerror(errno));
        recipes_remove(launch->recipe);
        if (writer)
            unlink(launch->path);
        if (launch->made_directory)
            rmdir(request->directory);
    }
    if (writer)
        writer_free(writer);
    return written;
}

bool launch_begin(struct launch *launch, const struct launch_request *request, struct error *error)
{
    char name[NAME_SIZE], directory[PATH_MAX];
    name_launch(name, request, &launch->attempt);
    if (!make_directories(request->directory, &launch->made_directory) ||
        !realpath(request->directory, directory))
        return FAIL(error, "cannot record into %s: %s", request->directory, strerror(errno));
    if (snprintf(launch->path, sizeof launch->path, "%s/%s", directory, name) >= PATH_MAX - NAME_MAX)
        return FAIL(error, "cannot record into a directory with so long a path: %s", request->directory);
    if (!check_directory(launch, request, name, error) || !create_file(launch, request, error))
        return false;
    /* Another run may have found the directory empty at the same moment. */
    if (!check_directory(launch, request, name, error)) {
        launch_cancel(launch);
        return false;
    }
    control_create(launch->path);
    return true;
}

/* Copies the launch's directory with its last slash, and returns where a name goes. */
static char *copy_directory(char path[PATH_MAX], const char *launch_path)
{
    char *name = mempcpy(path, launch_path, (size_t)(strrchr(launch_path, '/') + 1 - launch_path));
    *name = '\0';
    return name;
}

void launch_cancel(const struct launch *launch)
{
    char directory[PATH_MAX];
    copy_directory(directory, launch->path);
    recipes_remove(launch->recipe);
    control_remove(launch->path);
    unlink(launch->path);
    if (launch->made_directory)
        rmdir(directory);
}

void launch_note_program(const char *launch_path, const char *program)
{
    char path[PATH_MAX + NAME_MAX];
    const struct wrapper *wrapper = wrapper_named(program);
    if (wrapper) {
        stpcpy(stpcpy(copy_directory(path, launch_path), WRAPPER_FILE_PREFIX), wrapper->name);
        mknod(path, S_IFREG | 0666, 0);
    }
}

void launch_visit(const char *launch_path, enum launch_reach reach,
                  void (*visit)(void *context, const struct file_state *state), void *context)
{
    char path[PATH_MAX + NAME_MAX];
    char *name = copy_directory(path, launch_path);
    const char *launch_name = launch_path + (name - path);
    int directory = open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (directory < 0)
        return;
    alignas(struct dirent64) char entries[2048];
    for (ssize_t size; (size = syscall(SYS_getdents64, directory, entries, sizeof entries)) > 0;) {
        const struct dirent64 *entry;
        for (ssize_t at = 0; at < size; at += entry->d_reclen) {
            struct file_state state;
            entry = (const struct dirent64 *)(entries + at);
            memcpy(name, entry->d_name, strlen(entry->d_name) + 1);
            bool own = name_is_under_launch(name, launch_name);
            bool other = !own && !name_is_launch(name) && names_share_job(name, launch_name);
            if ((reach == OWN_PROCESSES ? own : other) && trace_read_state(path, &state) == FILE_GOOD)
                visit(context, &state);
        }
    }
    close(directory);
}

static void count_file(void *count, const struct file_state *state)
{
    (void)state;
    ++*(uint64_t *)count;
}

void launch_end(const char *launch_path, enum ending ending, int status)
{
    uint64_t files = 0;
    control_remove(launch_path);
    launch_visit(launch_path, OWN_PROCESSES, count_file, &files);
    if (trace_mark_progress(launch_path, files))
        trace_mark_ending(launch_path, ending, status);
}
