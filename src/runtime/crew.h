/* Hashes a large tensor on as many threads as the program computes with. */
#pragma once

#include "digest/digest.h"

/* Functions of one copy of an OpenMP runtime. */
struct team_runtime {
    void (*parallel)(void (*body)(void *), void *data, unsigned threads, unsigned flags);
    int (*size)(void), (*number)(void), (*level)(void), (*most)(void);
};

/* The calling thread leads an outermost team of this size. Hashing borrows only such a team, exactly as it
 * is: the runtime then starts and ends no thread, and a fork is as safe as it was. */
void crew_note_team(const struct team_runtime *runtime, int size);

/* The calling thread's ops run on a pool of this many threads, which cannot be borrowed. */
void crew_note_pool(int size);

/* In the child of a fork. */
void crew_forked(void);

struct digest crew_digest(const struct tensor_view *tensor);
struct digest crew_digest_bytes(const void *data, size_t size);
