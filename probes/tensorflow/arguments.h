/* Notes a captured kernel's node and inputs, so that it can be run again. */
#pragma once

#include "probes/tensorflow/call.h"

/* Before the kernel runs. */
void kernel_call_note(const struct kernel_call *call, const OpKernel *running);
