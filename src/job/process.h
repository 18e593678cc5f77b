/* What /proc says of a process, and the trace files that belong to it. */
#pragma once

#include <limits.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <sys/types.h>

#define BOOT_ID "/proc/sys/kernel/random/boot_id"

enum {
    HOST_NAME_SIZE = 65
};

struct process_status {
    char state; /* 'Z' once it has died */
    pid_t parent;
    uint64_t started; /* in clock ticks since boot: with the pid, this names the process for good */
};

bool process_status(pid_t pid, struct process_status *status);

/* Reads the start of a file as a string. Returns its length, or -1. */
ssize_t read_small_file(const char *path, char *text, size_t size);

/* The host's name, with only characters that are safe in a file's. */
void host_name(char name[HOST_NAME_SIZE]);

/* Tells apart hosts and containers that have one name, and may have equal pids. */
uint32_t process_id_space(void);

/* The path of a process's trace file. `image` counts the files that it left behind by exec. */
bool process_file_path(char path[PATH_MAX], const char *launch_path, pid_t pid, int image);
