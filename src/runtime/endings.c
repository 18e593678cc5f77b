/* Marks how processes end, so that a reader can tell a whole trace from one cut short by a crash. */
#include "job/launch.h"
#include "job/variables.h"
#include "runtime/runtime.h"
#include "runtime/stacks.h"

#include <dirent.h>
#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <stdalign.h>
#include <stdlib.h>
#include <sys/syscall.h>
#include <unistd.h>

static pid_t root;
static bool last_inflows; /* the process that stands in for a launcher */
static void (*next_exit)(int);
static int (*next_kill)(pid_t, int);

static void end_launch(void *status)
{
    launch_end(settings.launch_path, ENDING_EXIT, *(int *)status);
}

static void mark_exit(int status, void *unused)
{
    (void)unused;
    if (last_inflows && probe_recording() && inflows_await_op())
        record_flush_inflows();
    file_mark_ending(ENDING_EXIT, status);
    if (root == getpid())
        run_aside(end_launch, &status);
}

void endings_start(void)
{
    next_exit = dlsym(RTLD_NEXT, "_exit");
    next_kill = dlsym(RTLD_NEXT, "kill");
    if (!settings.traced)
        return;
    const char *pid = getenv(VARIABLE_ROOT);
    root = pid ? (pid_t)strtol(pid, NULL, 10) : 0;
    last_inflows = getenv(VARIABLE_LAST_INFLOWS) != NULL;
    on_exit(mark_exit, NULL);
}

PROBE_EXPORT void _exit(int status)
{
    mark_exit(status, NULL);
    if (next_exit)
        next_exit(status);
    for (;;)
        syscall(SYS_exit_group, status);
}

PROBE_EXPORT void _Exit(int status)
{
    _exit(status);
}

static void mark_ended_by_job(void *process)
{
    pid_t pid = *(pid_t *)process;
    char path[PATH_MAX];
    struct file_state state;
    struct process_status status;
    /* One that is dead already did not die of this. */
    if (!process_status(pid, &status) || status.state == 'Z')
        return;
    for (int image = 0; process_file_path(path, settings.launch_path, pid, image); image++) {
        if (trace_read_state(path, &state) != FILE_GOOD)
            return;
        if (state.ending == ENDING_NONE)
            trace_mark_ending(path, ENDING_BY_JOB, 0);
    }
}

static bool is_jupyter_kernel(pid_t pid)
{
    char path[64], words[1024];
    snprintf(path, sizeof path, "/proc/%d/cmdline", (int)pid);
    ssize_t size = read_small_file(path, words, sizeof words);
    return size > 0 && memmem(words, (size_t)size, "ipykernel", strlen("ipykernel"));
}

static void mark_kernel_ended_by_job(void *leader)
{
    pid_t group = *(pid_t *)leader;
    if (!is_jupyter_kernel(group))
        return;
    alignas(struct dirent64) char entries[2048];
    int directory = open("/proc", O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    for (ssize_t size;
         directory >= 0 && (size = syscall(SYS_getdents64, directory, entries, sizeof entries)) > 0;) {
        const struct dirent64 *entry;
        for (ssize_t at = 0; at < size; at += entry->d_reclen) {
            entry = (const struct dirent64 *)(entries + at);
            pid_t pid = (pid_t)strtol(entry->d_name, NULL, 10);
            if (pid > 0 && getpgid(pid) == group)
                mark_ended_by_job(&pid);
        }
    }
    if (directory >= 0)
        close(directory);
}

/* That is how Jupyter ends a kernel whose cells have run. Others, such as torchrun, end a group only to cut
 * it off. */
PROBE_EXPORT int killpg(pid_t group, int number)
{
    int saved_errno = errno;
    if (settings.traced && group > 1 && (number == SIGTERM || number == SIGKILL) && group != getpgrp())
        run_aside(mark_kernel_ended_by_job, &group);
    errno = group < 0 ? EINVAL : saved_errno;
    return group < 0 ? -1 : kill(-group, number);
}

/* Pools and loaders end their workers with a signal, which leaves the worker no chance to say that all was
 * well. */
PROBE_EXPORT int kill(pid_t pid, int number)
{
    if (settings.traced && pid > 0 && pid != getpid() && (number == SIGTERM || number == SIGKILL)) {
        int saved_errno = errno;
        run_aside(mark_ended_by_job, &pid);
        errno = saved_errno;
    }
    return next_kill ? next_kill(pid, number) : (int)syscall(SYS_kill, pid, number);
}
