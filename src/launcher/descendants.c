/* Ends a job at --steps. The launcher is a subreaper then, so even orphans stay its descendants. */
#include "launcher/launcher.h"
#include "util/memory.h"

#include <dirent.h>
#include <signal.h>
#include <sys/wait.h>
#include <unistd.h>

enum {
    GRACE_MS = 5000,
    POLL_MS = 25,
    KILL_ROUNDS = 80
};

struct relative {
    pid_t pid, parent;
};

struct population {
    LIST(struct relative) all;
};

static struct population list_processes(void)
{
    struct population population = {0};
    DIR *directory = opendir("/proc");
    for (struct dirent *entry; directory && (entry = readdir(directory));) {
        struct process_status status;
        pid_t pid = (pid_t)strtol(entry->d_name, NULL, 10);
        if (pid > 0 && process_status(pid, &status))
            LIST_ADD(population.all, (struct relative){pid, status.parent});
    }
    if (directory)
        closedir(directory);
    return population;
}

void bystanders_find(struct bystanders *bystanders)
{
    struct population population = list_processes();
    for (size_t i = 0; i < population.all.count; i++)
        if (population.all.items[i].parent == getpid())
            LIST_ADD(bystanders->pids, population.all.items[i].pid);
    free(population.all.items);
}

static bool is_bystander(const struct bystanders *bystanders, pid_t pid)
{
    for (size_t i = 0; i < bystanders->pids.count; i++)
        if (bystanders->pids.items[i] == pid)
            return true;
    return false;
}

struct pids descendants_list(const struct bystanders *bystanders)
{
    struct population population = list_processes();
    struct pids family = {0};
    for (size_t i = 0; i <= family.count; i++) {
        pid_t parent = i ? family.items[i - 1] : getpid();
        for (size_t j = 0; j < population.all.count; j++) {
            struct relative *relative = &population.all.items[j];
            if (relative->parent == parent && !is_bystander(bystanders, relative->pid)) {
                relative->parent = -1;
                LIST_ADD(family, relative->pid);
            }
        }
    }
    free(population.all.items);
    return family;
}

/* Returns whether there were any. Parents get the signal before their children: a loader that saw its workers
 * die first would report a crash. */
static bool signal_descendants(const struct bystanders *bystanders, int number)
{
    while (waitpid(-1, NULL, WNOHANG) > 0) {
    }
    struct pids family = descendants_list(bystanders);
    for (size_t i = 0; i < family.count; i++)
        kill(family.items[i], number);
    free(family.items);
    return family.count > 0;
}

void descendants_end(const struct bystanders *bystanders)
{
    signal_descendants(bystanders, SIGTERM);
    for (int waited = 0; waited < GRACE_MS && signal_descendants(bystanders, 0); waited += POLL_MS)
        usleep(POLL_MS * 1000);
    for (int round = 0; round < KILL_ROUNDS && signal_descendants(bystanders, SIGKILL); round++)
        usleep(POLL_MS * 1000);
}
