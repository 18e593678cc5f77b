/* Holds a rerun that recorded ops against a trace that has only digests of steps. */
#pragma once

#include "trace/trace.h"

#define NO_DEPARTURE UINT32_MAX

/* The first of those steps in which the rerun has another loss, recorded array or weight than `summary`. */
uint32_t rerun_departure(const struct trace *summary, const struct trace *rerun, uint32_t first,
                         uint32_t last);
