/* Starts the runtime when the library loads, and again in the child of a fork. */
#include "job/launch.h"
#include "job/variables.h"
#include "runtime/capture.h"
#include "runtime/hooks_entry.h"
#include "runtime/pinned.h"
#include "runtime/runtime.h"
#include "trace/names.h"
#include "util/shield.h"

#include <errno.h>
#include <poll.h>
#include <pthread.h>
#include <stdlib.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <unistd.h>

struct settings settings;
atomic_bool recording;

/* A pipe that nobody reads would kill the program with SIGPIPE, and a file at its size limit with SIGXFSZ. */
static bool safe_to_warn(size_t size)
{
    struct pollfd stream = {STDERR_FILENO, POLLOUT};
    struct stat status;
    struct rlimit limit;
    if (poll(&stream, 1, 0) != 1 || stream.revents != POLLOUT || fstat(STDERR_FILENO, &status) != 0)
        return false;
    return !S_ISREG(status.st_mode) ||
           (getrlimit(RLIMIT_FSIZE, &limit) == 0 && (rlim_t)status.st_size + size <= limit.rlim_cur);
}

void runtime_warn(const char *format, ...)
{
    char line[sizeof(struct error) + 256];
    char *end = stpcpy(line, "ndbisect: ");
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(end, sizeof line - (size_t)(end - line), format, arguments);
    va_end(arguments);
    for (; *end; end++)
        if ((unsigned char)*end < ' ')
            *end = '?';
    *end++ = '\n';
    struct shield shield = shield_raise();
    if (safe_to_warn((size_t)(end - line)))
        syscall(SYS_write, STDERR_FILENO, line, end - line);
    shield_lower(shield);
}

static bool read_steps(void)
{
    const char *text = getenv(VARIABLE_STEPS);
    if (!text || !*text)
        return true;
    char *end;
    long steps = strtol(text, &end, 10);
    if (*end || steps < 1 || steps > INT_MAX) {
        runtime_warn("not recording: " VARIABLE_STEPS " must be a whole number above 0, not '%s'", text);
        return false;
    }
    settings.steps = (uint32_t)steps;
    return true;
}

/* Whether an ancestor has made a launch in this directory. */
static bool join_launch(const char *directory)
{
    const char *path = getenv(VARIABLE_LAUNCH);
    size_t length = strlen(directory);
    if (!path || path[0] != '/' || strlen(path) >= PATH_MAX || !name_is_trace_file(path) ||
        strncmp(path, directory, length) != 0 || strrchr(path, '/') != path + length)
        return false;
    snprintf(settings.launch_path, sizeof settings.launch_path, "%s", path);
    return true;
}

static bool begin_launch(const char *directory, char **command)
{
    struct launch launch;
    struct error error;
    const struct launch_request request = {directory, command, settings.steps, .ignore_idle = true};
    if (!launch_begin(&launch, &request, &error)) {
        runtime_warn("not recording: %s", error.message);
        return false;
    }
    snprintf(settings.launch_path, sizeof settings.launch_path, "%s", launch.path);
    if (command[0])
        launch_note_program(launch.path, command[0]);
    const char *against = getenv(VARIABLE_AGAINST);
    if (against && *against)
        runtime_warn("only `ndbisect trace` can stop a program for " VARIABLE_AGAINST
                     ": compare this one with `ndbisect diff` once it has ended");

    char pid[16];
    snprintf(pid, sizeof pid, "%d", (int)getpid());
    environment_set(VARIABLE_ROOT, pid);
    environment_set(VARIABLE_LAUNCH, launch.path);
    *strrchr(launch.path, '/') = '\0';
    environment_set(VARIABLE_OUT, launch.path);
    return true;
}

static void forking(void)
{
    inflows_forking();
    selection_forking();
}

void runtime_forked(void)
{
    file_forked(record_forked());
    inflows_forked();
    marks_forked();
    capture_forked();
    for (const struct probe *const *probe = probes; *probe; probe++)
        if ((*probe)->forked)
            (*probe)->forked();
}

static void start_recording(void)
{
    const char *sketch = getenv(VARIABLE_SKETCH);
    settings.sketch = sketch && *sketch && strcmp(sketch, "0") != 0;
    settings.traced = true;
    record_start();
    marks_start();
    capture_start();
    pthread_atfork(forking, NULL, runtime_forked);
    recording = true;
    for (const struct probe *const *probe = probes; *probe; probe++)
        if ((*probe)->load)
            (*probe)->load();
}

/* glibc hands constructors the arguments of main. */
__attribute__((constructor)) static void start(int count, char **command)
{
    (void)count;
    int saved_errno = errno;
    library_list_start();
    references_clear_weak();
    pinned_start(command);
    const char *directory = getenv(VARIABLE_OUT);
    if (directory && *directory && read_steps() && selection_start() &&
        (join_launch(directory) || begin_launch(directory, command)))
        start_recording();
    endings_start();
    environment_start();
    exec_start();
    errno = saved_errno;
}

bool probe_recording(void)
{
    return atomic_load_explicit(&recording, memory_order_relaxed);
}

bool probe_sketching(void)
{
    return settings.sketch;
}

void call_sites_prepare(void)
{
    for (const struct probe *const *probe = probes; *probe && probe_recording(); probe++)
        if ((*probe)->prepare_sites)
            (*probe)->prepare_sites();
}

const struct call_site *script_site_here(bool may_wait)
{
    const struct call_site *site = NULL;
    for (const struct probe *const *probe = probes; *probe && !site && probe_recording(); probe++)
        if ((*probe)->site_here)
            site = (*probe)->site_here(may_wait);
    return site;
}

const struct call_site *call_site_here(bool may_wait)
{
    const struct call_site *site = script_site_here(may_wait);
    for (const struct probe *const *probe = probes; *probe && !site; probe++)
        if ((*probe)->native_site_here)
            site = (*probe)->native_site_here();
    return call_site_in_scope(site);
}

const struct call_site *call_site_in_scope(const struct call_site *site)
{
    for (const struct probe *const *probe = probes; *probe; probe++)
        if ((*probe)->site_in_scope)
            site = (*probe)->site_in_scope(site);
    return site;
}
