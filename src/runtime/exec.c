/* Follows the job into the programs that it runs. This code may run in the child of a vfork, so it allocates
 * only on the stack. */
#include "job/launch.h"
#include "job/variables.h"
#include "runtime/pinned.h"
#include "runtime/runtime.h"
#include "trace/wrappers.h"
#include "util/text.h"

#include <alloca.h>
#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <spawn.h>
#include <stdarg.h>
#include <stdlib.h>
#include <sys/syscall.h>
#include <unistd.h>

enum {
    MAX_STACK_BYTES = 1 << 16
};

typedef int exec_function(const char *, char *const[], char *const[]);
typedef int spawn_function(pid_t *, const char *, const posix_spawn_file_actions_t *,
                           const posix_spawnattr_t *, char *const[], char *const[]);

static struct {
    exec_function *execve, *execvpe;
    spawn_function *posix_spawn, *posix_spawnp;
    int (*fexecve)(int, char *const[], char *const[]);
} next;

struct call {
    exec_function *exec;   /* or else */
    spawn_function *spawn; /* or else `descriptor` is run */
    const char *file;
    char *const *words;
    pid_t *pid;
    const posix_spawn_file_actions_t *actions;
    const posix_spawnattr_t *attributes;
    int descriptor;
};

/* Before glibc 2.36, RTLD_NEXT gives the oldest version, which hands a file that cannot be executed to sh. */
static spawn_function *next_spawn(const char *name)
{
    void *found = dlsym(RTLD_NEXT, name);
    return found == dlvsym(RTLD_NEXT, name, "GLIBC_2.2.5") ? dlvsym(RTLD_NEXT, name, "GLIBC_2.15") : found;
}

/* Another library's constructor may run a program before this library's has run. */
static void find_next(void)
{
    if (next.posix_spawnp)
        return;
    next.execve = dlsym(RTLD_NEXT, "execve");
    next.execvpe = dlsym(RTLD_NEXT, "execvpe");
    next.fexecve = dlsym(RTLD_NEXT, "fexecve");
    next.posix_spawn = next_spawn("posix_spawn");
    next.posix_spawnp = next_spawn("posix_spawnp");
}

void exec_start(void)
{
    find_next();
}

static int perform(const struct call *call, char *const environment[])
{
    if (call->spawn)
        return call->spawn(call->pid, call->file, call->actions, call->attributes, call->words, environment);
    file_mark_ending(ENDING_EXEC, 0);
    if (call->exec)
        call->exec(call->file, call->words, environment);
    else
        next.fexecve(call->descriptor, call->words, environment);
    int cause = errno;
    file_mark_ending(ENDING_NONE, 0);
    errno = cause;
    return -1;
}

static int perform_in_role(const struct call *call, char *const environment[])
{
    char role[ROLE_ENTRY_BYTES];
    const char *present = NULL;
    size_t count = 0, kept = 0;
    for (; environment && environment[count]; count++)
        if (starts_with(environment[count], VARIABLE_ROLE "="))
            present = environment[count] + sizeof VARIABLE_ROLE;
    if (count * sizeof *environment > MAX_STACK_BYTES ||
        !pinned_role_entry(role, call->words ? call->words[0] : NULL, call->spawn != NULL, present))
        return perform(call, environment);
    char **copy = alloca((count + 2) * sizeof *copy);
    for (size_t i = 0; i < count; i++)
        if (!starts_with(environment[i], VARIABLE_ROLE "="))
            copy[kept++] = environment[i];
    copy[kept] = role;
    copy[kept + 1] = NULL;
    return perform(call, copy);
}

static int perform_traced(const struct call *call, char *const environment[])
{
    char **added;
    size_t room = environment_room(environment);
    /* A search along PATH tries many places. */
    if (settings.traced && call->file && wrapper_named(call->file) &&
        (!strchr(call->file, '/') || syscall(SYS_faccessat, AT_FDCWD, call->file, X_OK) == 0))
        launch_note_program(settings.launch_path, call->file);
    if (room > MAX_STACK_BYTES)
        trace_mark_failure(settings.launch_path, E2BIG);
    if (room == 0 || room > MAX_STACK_BYTES)
        return perform_in_role(call, environment);
    void *copy = alloca(room);
    return perform_in_role(call, environment_complete(environment, copy, &added));
}

static int run_file(bool search, const char *file, char *const words[], char *const environment[])
{
    find_next();
    return perform_traced(&(struct call){search ? next.execvpe : next.execve, NULL, file, words},
                          environment);
}

PROBE_EXPORT int execve(const char *path, char *const words[], char *const environment[])
{
    return run_file(false, path, words, environment);
}

PROBE_EXPORT int execvpe(const char *file, char *const words[], char *const environment[])
{
    return run_file(true, file, words, environment);
}

PROBE_EXPORT int fexecve(int descriptor, char *const words[], char *const environment[])
{
    find_next();
    return perform_traced(&(struct call){.words = words, .descriptor = descriptor}, environment);
}

PROBE_EXPORT int execv(const char *path, char *const words[])
{
    return run_file(false, path, words, environ);
}

PROBE_EXPORT int execvp(const char *file, char *const words[])
{
    return run_file(true, file, words, environ);
}

static int run_list(bool search, bool with_environment, const char *file, const char *first, va_list rest)
{
    size_t count = 1;
    va_list counting;
    va_copy(counting, rest);
    for (const char *word = first; word; word = va_arg(counting, const char *))
        count++;
    va_end(counting);
    char **words = alloca(count * sizeof *words);
    words[0] = (char *)first;
    for (size_t i = 1; i < count; i++)
        words[i] = va_arg(rest, char *);
    return run_file(search, file, words, with_environment ? va_arg(rest, char **) : environ);
}

#define LIST_FORM(name, search, with_environment)                           \
    PROBE_EXPORT int name(const char *file, const char *first, ...)         \
    {                                                                       \
        va_list rest;                                                       \
        va_start(rest, first);                                              \
        int result = run_list(search, with_environment, file, first, rest); \
        va_end(rest);                                                       \
        return result;                                                      \
    }

LIST_FORM(execl, false, false)
LIST_FORM(execlp, true, false)
LIST_FORM(execle, false, true)

#define SPAWN_FORM(name)                                                                              \
    PROBE_EXPORT int name(pid_t *pid, const char *file, const posix_spawn_file_actions_t *actions,    \
                          const posix_spawnattr_t *attributes, char *const words[],                   \
                          char *const environment[])                                                  \
    {                                                                                                 \
        find_next();                                                                                  \
        return perform_traced(&(struct call){NULL, next.name, file, words, pid, actions, attributes}, \
                              environment);                                                           \
    }

SPAWN_FORM(posix_spawn)
SPAWN_FORM(posix_spawnp)
