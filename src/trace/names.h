/* The names of a trace's files. A launch is JOB-SLOT.ndt, and a process under it is JOB-SLOT+PROCESS.ndt.
 * Without a launcher, each command of a shell makes a launch, so SLOT is then followed by @PID. In a
 * later attempt of a job, SLOT ends in ~REQUEUES.RESTARTS.REPEATS. */
#pragma once

#include "trace/state.h"

#include <stdlib.h>
#include <string.h>

#define PROCESS_SEPARATOR "+"
#define COMMAND_SEPARATOR "@"
#define ATTEMPT_SEPARATOR "~"
#define RANK_SLOT "rank" /* with its number, if the launch is one rank */

enum {
    MOST_ATTEMPTS = 1 << 16
};

/* How often the scheduler, torchrun and anything else have started the job again. */
struct attempt_mark {
    int requeues, restarts, repeats;
};

static inline int attempt_compare(struct attempt_mark a, struct attempt_mark b)
{
    return a.requeues != b.requeues   ? a.requeues - b.requeues
           : a.restarts != b.restarts ? a.restarts - b.restarts
                                      : a.repeats - b.repeats;
}

static inline struct attempt_mark name_attempt(const char *name)
{
    int counts[3] = {0};
    char *at = strstr(name, ATTEMPT_SEPARATOR);
    for (int i = 0; at && *at && i < 3; i++) {
        long count = strtol(at + 1, &at, 10);
        counts[i] = count > 0 && count < MOST_ATTEMPTS ? (int)count : 0;
    }
    return (struct attempt_mark){counts[0], counts[1], counts[2]};
}

static inline bool name_is_trace_file(const char *name)
{
    size_t length = strlen(name), suffix = strlen(TRACE_SUFFIX);
    return name[0] != '.' && length > suffix && strcmp(name + length - suffix, TRACE_SUFFIX) == 0;
}

static inline bool name_is_launch(const char *name)
{
    return !strstr(name, PROCESS_SEPARATOR);
}

static inline bool names_share_job(const char *a, const char *b)
{
    return strncmp(a, b, strcspn(a, "-") + 1) == 0;
}

static inline size_t name_slot_end(const char *name)
{
    size_t end = strcspn(name, COMMAND_SEPARATOR PROCESS_SEPARATOR);
    return name[end] ? end : end - strlen(TRACE_SUFFIX);
}

static inline bool names_share_slot(const char *a, const char *b)
{
    return name_slot_end(a) == name_slot_end(b) && strncmp(a, b, name_slot_end(a)) == 0;
}

static inline bool name_is_under_launch(const char *process, const char *launch)
{
    size_t stem = strlen(launch) - strlen(TRACE_SUFFIX);
    return strncmp(process, launch, stem) == 0 && process[stem] == PROCESS_SEPARATOR[0];
}
