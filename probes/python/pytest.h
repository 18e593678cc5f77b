/* Makes each test that pytest runs a named region, through a plugin that the project need not know of. */
#pragma once

#include <stdbool.h>

/* Whether the interpreter is loading pytest, by a file that it has just opened, and the plugin is still due.
 */
bool pytest_is_loading(const char *path);

/* Needs the lock. Does nothing until pytest's list of plugins is there. */
void pytest_offer_plugin(void);
