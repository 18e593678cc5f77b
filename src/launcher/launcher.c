#include "launcher/launcher.h"

#include "job/recipes.h"
#include "launcher/running.h"
#include "lines/lines.h"
#include "report/terminal.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <sched.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

enum {
    POLL_NS = 20 * 1000 * 1000,
    OTHER_RANKS_WAIT_S = 10
};

struct census {
    size_t processes, stopped, training;
    uint64_t steps;
};

static void count_process(void *context, const struct file_state *state)
{
    struct census *census = context;
    census->processes++;
    census->stopped += state->ending == ENDING_STEPS;
    census->training += state->ending == ENDING_NONE && state->progress > 0;
    if (state->progress > census->steps + 1)
        census->steps = state->progress - 1;
}

static struct census take_census(const struct running *running, enum launch_reach reach)
{
    struct census census = {0};
    launch_visit(running->launch.path, reach, count_process, &census);
    return census;
}

static void limit_cpus(int count)
{
    cpu_set_t cpus;
    if (count == 0 || sched_getaffinity(0, sizeof cpus, &cpus) != 0)
        return;
    for (int cpu = CPU_SETSIZE - 1; CPU_COUNT(&cpus) > count; cpu--)
        CPU_CLR(cpu, &cpus);
    sched_setaffinity(0, sizeof cpus, &cpus);
}

static _Noreturn void become_command(const struct running *running, int failure_pipe)
{
    const struct run_request *request = running->request;
    restore_signals(running);
    limit_cpus(request->cpus);
    execution_set_environment(&running->execution);
    if (!request->untraced)
        set_environment(running);
    if (request->input >= 0)
        dup2(request->input, STDIN_FILENO);
    if (request->output >= 0) {
        dup2(request->output, STDOUT_FILENO);
        dup2(request->output, STDERR_FILENO);
    }
    execvp(running->execution.command[0], running->execution.command);
    int cause = errno;
    _exit(write(failure_pipe, &cause, sizeof cause) < 0);
}

/* Returns 0, or the errno that kept the command from starting. */
static int start_command(struct running *running)
{
    int failure_pipe[2], cause = 0;
    if (pipe2(failure_pipe, O_CLOEXEC) != 0)
        return errno;
    running->child = fork();
    if (running->child == 0)
        become_command(running, failure_pipe[1]);
    if (running->child < 0)
        cause = errno;
    close(failure_pipe[1]);
    if (read(failure_pipe[0], &cause, sizeof cause) > 0)
        waitpid(running->child, NULL, 0);
    close(failure_pipe[0]);
    return cause;
}

static bool adopts_orphans(const struct run_request *request)
{
    return request->steps || request->contained || request->should_stop;
}

static bool reap_command(const struct running *running, struct run_result *result)
{
    int status;
    for (pid_t pid;
         (pid = waitpid(adopts_orphans(running->request) ? -1 : running->child, &status, WNOHANG)) > 0;) {
        if (pid == running->child) {
            result->ending = WIFSIGNALED(status) ? ENDING_SIGNAL : ENDING_EXIT;
            result->status = WIFSIGNALED(status) ? WTERMSIG(status) : WEXITSTATUS(status);
            return true;
        }
    }
    return false;
}

static void wait_for_command(const struct running *running, struct run_result *result)
{
    const struct run_request *request = running->request;
    const struct timespec poll = {.tv_nsec = POLL_NS};
    bool polling = request->steps || request->should_stop || request->seconds ||
                   (request->progress && isatty(STDERR_FILENO));
    time_t started = time(NULL);
    struct latecomers late = {launcher_clock()};
    while (!reap_command(running, result)) {
        siginfo_t signal;
        if (sigtimedwait(&running->watched, &signal, polling ? &poll : NULL) > 0)
            pass_signal_on(running, &signal, result);
        if (request->contained && result->interruption) {
            result->ending = ENDING_SIGNAL;
            result->status = result->interruption;
            break;
        }
        if (!polling)
            continue;
        /* One that is stuck in a device's driver may never die, so it is not waited for. */
        if (request->seconds && time(NULL) - started > request->seconds) {
            kill(running->child, SIGKILL);
            result->ending = ENDING_SIGNAL;
            result->status = SIGKILL;
            result->timed_out = true;
            break;
        }
        if (request->should_stop && request->should_stop(request->watcher)) {
            descendants_end(&running->bystanders);
            result->ending = ENDING_STEPS;
            break;
        }
        struct census census = take_census(running, OWN_PROCESSES);
        if (request->progress)
            progress_show("%s: step %" PRIu64 ", %lld s", request->progress, census.steps,
                          (long long)(time(NULL) - started));
        /* A rank that has got there runs on unrecorded, since the others may need it to get there too. */
        if (!request->steps || census.stopped == 0 || census.training > 0)
            continue;
        late.arrived = late.arrived > 0 ? late.arrived : launcher_clock();
        /* One may have begun to train since the census. */
        if (latecomers_awaited(running, &late) || take_census(running, OWN_PROCESSES).training > 0)
            continue;
        /* Of ranks under other launchers there is no telling whether they are still alive. */
        if (take_census(running, OTHER_PROCESSES).training == 0 ||
            launcher_clock() - late.arrived > OTHER_RANKS_WAIT_S) {
            descendants_end(&running->bystanders);
            result->ending = ENDING_STEPS;
            break;
        }
    }
    if (request->contained && (result->interruption || result->timed_out))
        descendants_end(&running->bystanders);
    progress_clear();
}

static enum run_failure run_launch(struct running *running, struct run_result *result, struct error *error)
{
    if (adopts_orphans(running->request)) {
        bystanders_find(&running->bystanders);
        prctl(PR_SET_CHILD_SUBREAPER, 1);
    }
    if (running->launch.attempt.resumes || running->launch.attempt.mark.repeats)
        print_message("%s holds an earlier attempt of this job, which stays; this one is recorded beside it",
                      running->request->directory);
    watch_signals(running);
    double started = launcher_clock();
    int cause = start_command(running);
    if (cause) {
        launch_cancel(&running->launch);
        const char *name = running->request->command[0];
        error_set(error, "cannot run %s: %s", name,
                  cause == ENOENT && !strchr(name, '/') ? "command not found" : strerror(cause));
    } else {
        launch_note_program(running->launch.path, running->request->command[0]);
        wait_for_command(running, result);
        note_signal(running, result->last_signal);
        result->seconds = launcher_clock() - started;
        memcpy(result->recipe, running->launch.recipe, sizeof result->recipe);
        recipes_add_duration(result->recipe, result->seconds);
        execution_store(&running->execution, running->launch.path);
        launch_end(running->launch.path, result->ending, result->status);
        struct census census = take_census(running, OWN_PROCESSES);
        result->processes = census.processes;
        result->steps = census.steps;
        struct file_state state;
        result->failure =
            trace_read_state(running->launch.path, &state) == FILE_GOOD ? state.failure : ENOENT;
    }
    free(running->bystanders.pids.items);
    restore_signals(running);
    if (result->processes > 0)
        lines_store(running->launch.path);
    return !cause ? RUN_NO_FAILURE : cause == ENOENT ? RUN_NOT_FOUND : RUN_CANNOT_EXECUTE;
}

enum run_failure launcher_run(const struct run_request *request, struct run_result *result,
                              struct error *error)
{
    struct running running = {request, .library_file = -1};
    struct error obstacle;
    list_variables(&running);
    struct launch_request launch = {request->directory,
                                    request->command,
                                    request->steps,
                                    .rerun_command = request->rerun_command,
                                    .disposable = request->disposable,
                                    .variables = running.variables.items};
    if (!request->disposable)
        recipes_prune();
    if (program_unobservable(request->command[0], &obstacle))
        launch.unobserved = obstacle.message;
    *result = (struct run_result){0};

    enum run_failure failure = RUN_CANNOT_RECORD;
    if (prepare_library(&running, error) && execution_prepare(&running.execution, request->command, error) &&
        launch_begin(&running.launch, &launch, error))
        failure = run_launch(&running, result, error);
    if (running.library_file >= 0)
        close(running.library_file);
    execution_free(&running.execution);
    free(running.variables.items);
    arena_free(&running.arena);
    return failure;
}

double launcher_clock(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (double)now.tv_sec + (double)now.tv_nsec * 1e-9;
}
