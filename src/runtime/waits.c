/* Notes that a child died of a signal. One that had run no op by then leaves no file to say so. */
#include "runtime/runtime.h"
#include "runtime/symbols.h"
#include "util/shield.h"

#include <dlfcn.h>
#include <errno.h>
#include <sys/wait.h>

static pid_t (*_Atomic next_wait4)(pid_t, int *, int, struct rusage *);
static pid_t (*_Atomic next_waitpid)(pid_t, int *, int);
static int (*_Atomic next_waitid)(idtype_t, id_t, siginfo_t *, int);

/* A later look-up would clear the program's dlerror. */
__attribute__((constructor(101))) static void find_next(void)
{
    next_wait4 = symbol_in(RTLD_NEXT, "wait4");
    next_waitpid = symbol_in(RTLD_NEXT, "waitpid");
    next_waitid = symbol_in(RTLD_NEXT, "waitid");
}

/* By these two, pipelines and pools end in the ordinary way. */
static void note_death(int signal)
{
    if (!settings.traced || signal == SIGPIPE || signal == SIGTERM)
        return;
    int saved_errno = errno;
    struct shield shield = shield_raise();
    trace_mark_child_signal(settings.launch_path, signal);
    shield_lower(shield);
    errno = saved_errno;
}

void waits_note_status(int status)
{
    if (status != -1 && WIFSIGNALED(status))
        note_death(WTERMSIG(status));
}

PROBE_EXPORT pid_t wait4(pid_t pid, int *status, int options, struct rusage *usage)
{
    int own;
    if (!next_wait4)
        find_next();
    status = status ? status : &own;
    pid_t child = next_wait4(pid, status, options, usage);
    if (child > 0)
        waits_note_status(*status);
    return child;
}

PROBE_EXPORT pid_t wait3(int *status, int options, struct rusage *usage)
{
    return wait4(-1, status, options, usage);
}

/* Not by wait4, at which an old glibc cannot cancel a thread. */
PROBE_EXPORT pid_t waitpid(pid_t pid, int *status, int options)
{
    int own;
    if (!next_waitpid)
        find_next();
    status = status ? status : &own;
    pid_t child = next_waitpid(pid, status, options);
    if (child > 0)
        waits_note_status(*status);
    return child;
}

PROBE_EXPORT pid_t wait(int *status)
{
    return waitpid(-1, status, 0);
}

PROBE_EXPORT int waitid(idtype_t type, id_t id, siginfo_t *child, int options)
{
    if (!next_waitid)
        find_next();
    int result = next_waitid(type, id, child, options);
    if (result == 0 && child && (child->si_code == CLD_KILLED || child->si_code == CLD_DUMPED))
        note_death(child->si_status);
    return result;
}
