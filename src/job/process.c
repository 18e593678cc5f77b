#include "job/process.h"

#include "trace/names.h"
#include "util/hash.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <sys/utsname.h>
#include <unistd.h>

/* Fields of /proc/PID/stat, as proc(5) numbers them. */
enum {
    FIELD_STATE = 3,
    FIELD_PARENT = 4,
    FIELD_STARTED = 22
};

ssize_t read_small_file(const char *path, char *text, size_t size)
{
    int file = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
    if (file < 0)
        return -1;
    ssize_t length = read(file, text, size - 1);
    close(file);
    text[length > 0 ? length : 0] = '\0';
    return length;
}

bool process_status(pid_t pid, struct process_status *status)
{
    char path[64], text[1024];
    *status = (struct process_status){0};
    snprintf(path, sizeof path, "/proc/%d/stat", (int)pid);
    /* The second field is a name in parentheses, which may hold anything. */
    const char *at = read_small_file(path, text, sizeof text) > 0 ? strrchr(text, ')') : NULL;
    for (int field = FIELD_STATE; at && (at = strchr(at, ' ')); field++) {
        at++;
        if (field == FIELD_STATE) {
            status->state = *at;
        } else if (field == FIELD_PARENT) {
            status->parent = (pid_t)strtol(at, NULL, 10);
        } else if (field == FIELD_STARTED) {
            status->started = strtoull(at, NULL, 10);
            return true;
        }
    }
    return false;
}

void host_name(char name[HOST_NAME_SIZE])
{
    static const char safe[] = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789._-";
    struct utsname system;
    snprintf(name, HOST_NAME_SIZE, "%s", uname(&system) == 0 ? system.nodename : "");
    for (; *name; name++)
        if (!strchr(safe, *name))
            *name = '_';
}

uint32_t process_id_space(void)
{
    char boot[64] = "";
    struct stat space = {0};
    read_small_file(BOOT_ID, boot, sizeof boot);
    stat("/proc/self/ns/pid", &space);
    return (uint32_t)hash_text(space.st_ino, boot);
}

bool process_file_path(char path[PATH_MAX], const char *launch_path, pid_t pid, int image)
{
    char host[HOST_NAME_SIZE];
    struct process_status status;
    host_name(host);
    process_status(pid, &status);
    int stem = (int)(strlen(launch_path) - strlen(TRACE_SUFFIX));
    if (snprintf(path, PATH_MAX, "%.*s" PROCESS_SEPARATOR "%s-%d-%" PRIu64 "-%d" TRACE_SUFFIX, stem,
                 launch_path, host, (int)pid, status.started, image) < PATH_MAX)
        return true;
    errno = ENAMETOOLONG;
    return false;
}
