/* Notes a captured op's arguments as the dispatcher got them, so that it can be called again. */
#pragma once

#include "probes/pytorch/unit.h"

/* Before the op runs. */
void arguments_note(const struct unit *unit, const struct torch_operator *op, const struct value *arguments);
