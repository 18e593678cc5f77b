/* Makes, undoes and removes the journals of job/journal.h. They are in the user's state directory, where a
 * later ndbisect finds those of one that was killed. */
#pragma once

#include "explain/footprint.h"
#include "util/tree.h"

struct open_journal {
    struct journal journal;
    int lock;
};

/* journals.c. The job's working directory is this process's. `own` is a folder of ours, or NULL. */
struct open_journal *journal_begin(const char *parent, bool keeps, const char *own, struct error *error);

/* Its files stay unless `remove`. */
void journal_end(struct open_journal *open, const struct footprint *footprint, bool remove);

/* False if the user has no state directory. */
bool journals_directory(char path[PATH_MAX]);

/* Undoes the runs that a killed ndbisect left, and says so on standard error. */
void journals_recover(const char *parent);

/* undo.c */
struct undo_request {
    const char *output; /* a folder for what the run wrote, or NULL to drop that */
    int64_t deadline;   /* a file written after this time, in nanoseconds, is not the run's; 0 for never */
};

/* Puts back all that the run changed. Where it cannot, it says so on standard error and returns false. Doing
 * it twice does no harm. */
bool journal_undo(const struct journal *journal, const struct footprint *footprint,
                  const struct undo_request *request);
