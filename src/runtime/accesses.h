/* Tells the run's journal, if it has one, what the program does to files. These work in any process, traced
 * or not, and leave errno alone unless they refuse. Paths are resolved aside, off the caller's stack. */
#pragma once

#include "job/journal.h"

struct change {
    enum touch touch;
    int folder;
    const char *path;
    bool follow, creates, exclusive;
    int refusal; /* an errno, or 0 */
};

bool changes_are_kept(void);

/* False, with errno set, if what is there could not be kept: the call must then fail. */
bool change_begin(struct change *change, enum touch touch, int folder, const char *path, bool follow);
bool change_begin_open(struct change *change, int folder, const char *path, int flags);
bool change_begin_rename(int from_folder, const char *from, int to_folder, const char *to, bool exchange);
void change_end(struct change *change, bool succeeded);

/* For a file whose name the C library chose. */
void change_made(const char *path);

void access_note(enum touch touch, int folder, const char *path);
