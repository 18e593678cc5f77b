#include "job/control.h"

#include "job/process.h"
#include "job/variables.h"
#include "util/text.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/file.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#define CONTROL_PREFIX ".marks-"

typedef char control_path[PATH_MAX + sizeof CONTROL_PREFIX];

/* Without the launch's suffix, so that no search for trace files finds it. */
static void find_control(control_path path, const char *launch_path)
{
    const char *name = strrchr(launch_path, '/') + 1;
    char *end = stpcpy(mempcpy(path, launch_path, (size_t)(name - launch_path)), CONTROL_PREFIX);
    *(char *)mempcpy(end, name, (size_t)(strrchr(name, '.') - name)) = '\0';
}

bool control_starts_paused(void)
{
    const char *paused = getenv(VARIABLE_PAUSED);
    return paused && *paused && strcmp(paused, "0") != 0;
}

bool name_is_control(const char *name)
{
    return starts_with(name, CONTROL_PREFIX);
}

void control_create(const char *launch_path)
{
    control_path path;
    struct control control = {0};
    find_control(path, launch_path);
    read_small_file(BOOT_ID, control.boot, sizeof control.boot);
    unlink(path);
    int file = open(path, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
    if (file < 0)
        return;
    if (write(file, &control, sizeof control) != sizeof control)
        unlink(path);
    close(file);
}

void control_remove(const char *launch_path)
{
    control_path path;
    find_control(path, launch_path);
    unlink(path);
}

/* A mapping keeps the file's lock after the descriptor is closed, so the lock shows who is left. */
static struct control *map_control(const char *launch_path, bool marking)
{
    control_path path;
    struct stat status;
    void *mapping = MAP_FAILED;
    find_control(path, launch_path);
    int file = open(path, (marking ? O_RDWR : O_RDONLY) | O_CLOEXEC | O_NOFOLLOW | O_NONBLOCK);
    if (file < 0)
        return NULL;
    bool alone = flock(file, (marking ? LOCK_EX : LOCK_SH) | LOCK_NB) == 0 && marking;
    if (alone || fstat(file, &status) != 0 || status.st_size < (off_t)sizeof(struct control))
        errno = ESRCH;
    else if (marking && status.st_uid != geteuid())
        errno = EACCES;
    else
        mapping =
            mmap(NULL, sizeof(struct control), PROT_READ | (marking ? PROT_WRITE : 0), MAP_SHARED, file, 0);
    int cause = errno;
    close(file);
    errno = cause;
    return mapping == MAP_FAILED ? NULL : mapping;
}

const struct control *control_join(const char *launch_path)
{
    return map_control(launch_path, false);
}

struct control *control_open(const char *launch_path)
{
    struct control *control = map_control(launch_path, true), here = {0};
    read_small_file(BOOT_ID, here.boot, sizeof here.boot);
    if (!control || memcmp(control->boot, here.boot, sizeof here.boot) == 0)
        return control;
    control_close(control);
    errno = EREMOTE;
    return NULL;
}

void control_close(const struct control *control)
{
    munmap((void *)control, sizeof *control);
}
