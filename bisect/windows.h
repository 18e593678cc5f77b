/* Compares two surveyed traces a window at a time, and only where their fingerprints differ.
 * docs/architecture.md has the method. */
#pragma once

#include "bisect/bisect.h"
#include "trace/survey.h"

struct window_source {
    const struct survey *surveys; /* one for each side, with one sectioning */
    uint64_t window_bytes;        /* the memory that a window should take */
    bool whole_helpers;           /* a window with the step of a loader's worker has all its ops */
    /* As survey_window, survey_find_write and survey_keys; `read` returns NULL if it fails. */
    struct trace *(*read)(const struct survey *survey, const struct selection *selection,
                          struct error *error);
    uint64_t (*find_write)(const struct survey *survey, size_t process, uint64_t storage, uint64_t end);
    bool (*keys)(const struct survey *survey, size_t process, struct range_of_run positions,
                 struct op_key *keys);
};

/* Why these traces, which need only their notes, cannot be compared in windows; or NULL. */
const char *windows_obstacle(const struct trace *const traces[SIDES]);

/* `memory` is the limit, in bytes. */
struct sectioning windows_sectioning(const struct trace *const traces[SIDES],
                                     const struct bisect_options *options, double memory);

/* The finding owns its traces. `doubt` is set to why the whole traces might give another answer, or to NULL.
 * There is no finding if a window could not be read, or if `doubt` says why only the whole traces will do. */
struct finding *bisect_windows(const struct window_source *source, const struct bisect_options *options,
                               const char **doubt, struct error *error);
