/* Passes signals on to a command. */
#include "launcher/running.h"
#include "util/hash.h"

#include <sys/resource.h>
#include <unistd.h>

static const int ending_signals[] = {SIGHUP, SIGINT, SIGQUIT, SIGTERM};
/* With which schedulers announce a time limit. */
static const int warning_signals[] = {SIGUSR1, SIGUSR2, SIGALRM, SIGXCPU, SIGURG, SIGPWR};
static const int other_signals[] = {SIGCHLD, SIGWINCH, SIGCONT};

void watch_signals(struct running *running)
{
    sigemptyset(&running->watched);
    for (size_t i = 0; i < COUNT_OF(ending_signals); i++) {
        struct sigaction action;
        /* Under nohup, a hangup stays without effect. */
        if (sigaction(ending_signals[i], NULL, &action) == 0 && action.sa_handler != SIG_IGN)
            sigaddset(&running->watched, ending_signals[i]);
    }
    for (size_t i = 0; i < COUNT_OF(other_signals); i++)
        sigaddset(&running->watched, other_signals[i]);
    for (size_t i = 0; i < COUNT_OF(warning_signals); i++)
        sigaddset(&running->watched, warning_signals[i]);
    for (int number = SIGRTMIN; number <= SIGRTMAX; number++)
        sigaddset(&running->watched, number);
    sigprocmask(SIG_BLOCK, &running->watched, &running->old_mask);
    sigaction(SIGCHLD, &(struct sigaction){.sa_handler = SIG_DFL}, &running->old_child_action);
}

void restore_signals(const struct running *running)
{
    sigaction(SIGCHLD, &running->old_child_action, NULL);
    sigprocmask(SIG_SETMASK, &running->old_mask, NULL);
}

void pass_signal_on(const struct running *running, const siginfo_t *signal, struct run_result *result)
{
    for (size_t i = 0; i < COUNT_OF(ending_signals); i++)
        if (signal->si_signo == ending_signals[i])
            result->interruption = signal->si_signo;
    bool harmless = false;
    for (size_t i = 0; i < COUNT_OF(other_signals); i++)
        harmless |= signal->si_signo == other_signals[i];
    result->last_signal = harmless ? result->last_signal : signal->si_signo;
    /* What the terminal sends has reached the whole process group already, except a hangup, which goes to the
     * session's leader alone. */
    bool has_reached = signal->si_code == SI_KERNEL && !(signal->si_signo == SIGHUP && getsid(0) == getpid());
    if (signal->si_signo != SIGCHLD && !has_reached)
        kill(running->child, signal->si_signo);
}

void note_signal(struct running *running, int number)
{
    struct writer *writer = number ? writer_reopen(running->launch.path) : NULL;
    if (writer) {
        writer_add_notes(writer, &(struct note){"launch.signal", arena_format(&running->arena, "%d", number)},
                         1);
        writer_free(writer);
    }
}

void launcher_die(int signal_number)
{
    sigset_t set;
    setrlimit(RLIMIT_CORE, &(struct rlimit){0});
    sigemptyset(&set);
    sigaddset(&set, signal_number);
    signal(signal_number, SIG_DFL);
    sigprocmask(SIG_UNBLOCK, &set, NULL);
    raise(signal_number);
    _exit(128 + signal_number);
}
