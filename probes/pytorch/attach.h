/* Starts recording a libtorch that has been found, or says why it cannot. `handle` is one for dlsym. */
#pragma once

void attach_native(void *handle);

/* From a thread that holds the interpreter's lock, while `torch` is being imported. */
void attach_python(void *handle);

void attach_forked(void);
void attach_stepped(void);
