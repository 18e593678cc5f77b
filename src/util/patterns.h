/* Lists of shell patterns. The preloaded library may use this. */
#pragma once

#include <fnmatch.h>
#include <stdbool.h>
#include <stddef.h>

static inline bool patterns_match(const char *const *patterns, size_t count, const char *text)
{
    for (size_t i = 0; i < count; i++)
        if (fnmatch(patterns[i], text, 0) == 0)
            return true;
    return false;
}

#define MATCHES_ANY(patterns, text) patterns_match(patterns, sizeof(patterns) / sizeof *(patterns), text)
