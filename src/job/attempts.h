/* Lets a job that is requeued or restarted record into its directory again. */
#pragma once

#include "trace/names.h"
#include "trace/writer.h"

enum {
    ATTEMPT_KEY_SIZE = 17,
    ATTEMPT_NOTES = 2
};

struct attempt_identity {
    struct attempt_mark mark;
    char series[ATTEMPT_KEY_SIZE];  /* the same in every restart of a scheduler's job; empty outside one */
    char command[ATTEMPT_KEY_SIZE]; /* a hash of the words */
    bool resumes;                   /* the directory holds an earlier attempt of this job */
};

/* From the environment, and from the launches in `directory`. `stem` is "JOB-SLOT". With `ignore_idle`, only
 * a process's file takes a slot. */
void attempt_identify(struct attempt_identity *attempt, const char *directory, const char *stem,
                      char *const *command, bool ignore_idle);

/* What follows the stem in the launch's name; nothing in a first attempt. */
void attempt_suffix(const struct attempt_identity *attempt, char *suffix, size_t size);

/* Adds at most ATTEMPT_NOTES, which point into `attempt`, and returns how many. */
size_t attempt_notes(const struct attempt_identity *attempt, struct note *notes);
