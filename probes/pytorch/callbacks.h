/* The RecordFunction callbacks: they decide which calls are the units of the trace. */
#pragma once

void callbacks_add(void);

/* Follows the window and the detail of a selective trace. */
void callbacks_update(void);
