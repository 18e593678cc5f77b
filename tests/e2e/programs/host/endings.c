/* Ends badly, or takes from the recorder what it needs. */
#include "common.h"

#include <limits.h>
#include <sys/mman.h>
#include <sys/resource.h>

static void whole(const char *count)
{
    marks("main", count ? strtol(count, NULL, 10) : MANY);
}

static void exit_well(int number)
{
    (void)number;
    _exit(0);
}

static void end(const char *way)
{
    whole(NULL);
    setrlimit(RLIMIT_CORE, &(struct rlimit){0});
    if (strcmp(way, "segfault") == 0)
        *(volatile char *)mmap(NULL, 1, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0) = 1;
    if (strcmp(way, "abort") == 0)
        abort();
    if (strcmp(way, "_exit") == 0)
        _exit(0);
    if (strcmp(way, "_exit3") == 0)
        _exit(3);
    if (strcmp(way, "kill") == 0)
        kill(getpid(), SIGKILL);
    if (strcmp(way, "catch") == 0)
        signal(SIGINT, exit_well);
    REQUIRE(puts("ready") >= 0 && fflush(stdout) == 0);
    pause();
}

static void killed_worker(const char *count)
{
    int ready[2];
    REQUIRE(pipe(ready) == 0);
    pid_t child = fork();
    if (child == 0) {
        whole(count);
        REQUIRE(write(ready[1], "", 1) == 1);
        pause();
    }
    REQUIRE(read(ready[0], &(char){0}, 1) == 1 && kill(child, SIGKILL) == 0 && wait(NULL) == child);
}

static void run_between(const char *command)
{
    marks("main", 10);
    wait_well(fork() ?: execlp("sh", "sh", "-c", command, (char *)NULL));
    for (int64_t number = 10; number < MANY; number++)
        mark("main", number);
    pid_t child = fork();
    if (child == 0) {
        mark("child", 0);
        _exit(0);
    }
    wait_well(child);
}

static void run_until_file(const char *count)
{
    whole(count);
    REQUIRE(puts("ready") >= 0 && fflush(stdout) == 0);
    while (access("go", F_OK) != 0)
        usleep(10000);
}

static void limited(int resource, rlim_t limit)
{
    marks("main", 10);
    REQUIRE(setrlimit(resource, &(struct rlimit){limit, limit}) == 0);
    errno = EDOM;
    for (int64_t number = 10; number < MANY; number++)
        mark("main", number);
    REQUIRE(errno == EDOM);
}

static void limit(const char *name)
{
    static char output[BUFSIZ];
    setvbuf(stdout, output, _IOFBF, sizeof output);
    limited(strcmp(name, "FSIZE") == 0    ? RLIMIT_FSIZE
            : strcmp(name, "NOFILE") == 0 ? RLIMIT_NOFILE
                                          : RLIMIT_AS,
            strcmp(name, "FSIZE") == 0 ? 100000 : 3);
}

static void cleared(const char *way)
{
    REQUIRE(clearenv() == 0);
    marks("main", 10);
    if (strcmp(way, "exec") == 0)
        execl("/proc/self/exe", "endings", "whole", "5", (char *)NULL);
}

int main(int count, char **words)
{
    (void)count;
    return play((struct scene[]){{"whole", whole},
                                 {"end", end},
                                 {"killed-worker", killed_worker},
                                 {"run-between", run_between},
                                 {"run-until-file", run_until_file},
                                 {"limit", limit},
                                 {"cleared", cleared},
                                 {0}},
                words);
}
