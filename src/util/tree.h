/* Removes what the command itself has made. */
#pragma once

/* A folder with all that it holds. Follows no link, and stays on one file system. */
void tree_remove(const char *path);
