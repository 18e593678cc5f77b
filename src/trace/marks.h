/* The notes that divide a trace into named regions; docs/trace-format.md has their meaning. */
#pragma once

#include <inttypes.h>

#define NOTE_MARK_BEGIN "mark.begin"
#define NOTE_MARK_END "mark.end"
#define NOTE_MARK_SEEN "mark.seen"
#define NOTE_BORN "process.born"

/* To a reader that knows no regions, a paused trace lacks ops as if a probe had been off. */
#define NOTE_PAUSED "failed.unmarked"
#define PAUSED_REASON "the trace was paused outside its named regions"

/* An order, a step, a time and a name; then a line KEY=VALUE for each fact. */
#define MARK_FORMAT "%" PRIu64 " %" PRIu32 " %" PRIu64 " %s\n%s"

enum {
    MARK_MAX_NAME = 4096
};
