/* Tells whether the code of certain libraries is on this thread's stack. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

enum {
    CALLERS_MOST_SEGMENTS = 64,
    CALLERS_MOST_FRAMES = 128
};

/* Starts zeroed. */
struct callers {
    struct code_segment {
        uintptr_t start, size;
    } segments[CALLERS_MOST_SEGMENTS];
    size_t count;
};

/* Adds the loaded libraries whose paths contain `part`. */
void callers_add(struct callers *callers, const char *part);

bool callers_hold(const struct callers *callers, const void *address);
bool callers_within(const struct callers *callers, int most_frames);
