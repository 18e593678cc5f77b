/* The attempts of a job that was requeued or restarted. A trace shows one of them at a time. */
#pragma once

#include "trace/trace.h"

/* Lists the attempts, and sets the files of all but one aside. That one is the best to compare:
 * the one that got furthest, of those that began as the job did. */
bool attempts_find(struct trace *trace, struct error *error);

/* Shows another, counted from 1. Does nothing to a trace with only one. */
bool attempts_take(struct trace *trace, long number, struct error *error);

/* "attempt 2 of 3" and why, or NULL if there is only one. */
const char *attempts_describe_choice(struct arena *arena, const struct trace *trace);

/* A later attempt that took up the work of the one shown, counted from 1; or 0. */
size_t attempts_successor(const struct trace *trace);
