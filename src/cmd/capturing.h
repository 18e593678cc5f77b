/* The command's side of `trace --capture`. */
#pragma once

#include "cmd/options.h"

/* Checks the options, or else their variables, and passes them on to the programs that this one starts. */
bool capturing_begin(const struct options *options, struct error *error);

/* Says how many ops the trace holds the tensors of, if any were asked for. */
void capturing_report(const char *trace);
