/* The journal of one run: which files its processes read and change, and what it takes to undo that. It is a
 * private folder, which src/explain/guard.c makes and reads. All of this is async-signal-safe, takes no lock,
 * and calls nothing that the library interposes. */
#pragma once

#include <limits.h>
#include <stdbool.h>
#include <stdint.h>
#include <sys/stat.h>

#define JOURNAL_LOG "log"
/* Texts that each end with a zero: a mode, the job's working directory, and folders to leave alone. */
#define JOURNAL_SCOPE "scope"
#define JOURNAL_KEEPS "keep"
#define JOURNAL_RECORDS "record"

/* A file that is kept is named by one of these, its device and its inode. */
#define KEPT_LINK "link"
#define KEPT_COPY "copy"

/* Followed by the journal's name: the folder for links on another file system. */
#define STORE_PREFIX ".ndbisect-"

enum {
    JOURNAL_MAGIC = 0x4A444E01,
    JOURNAL_SCOPE_SIZE = 16 << 10,
    JOURNAL_LONGEST_RECORDING = 64 << 20 /* a log that keeps nothing ends here */
};

/* Records of changes are written before the change, so the first for a path has its state before the run. */
enum touch {
    TOUCH_READ,
    TOUCH_LOOK,       /* a test of existence */
    TOUCH_WRITE,      /* of contents, or the making of a file */
    TOUCH_NAME,       /* it is made, removed or replaced */
    TOUCH_ATTRIBUTES, /* its mode or times, or it gets a second name */
    TOUCH_PARENT,     /* a folder whose entries change */
    TOUCH_SPARE,      /* kept in case an unseen rename replaces it */
    TOUCH_MADE,       /* written afterwards, to tell the new inode */
    TOUCH_REFUSED,    /* it could not be kept; `order` is the errno */
    TOUCH_STORE,
    TOUCH_KINDS
};

struct file_facts {
    uint64_t device, inode, size;
    int64_t modified, accessed; /* in nanoseconds */
    uint32_t mode;              /* 0 if there is no such file */
    uint32_t owner, group, links;
};

/* The path follows, without a zero. */
struct journal_record {
    uint32_t magic;
    uint16_t touch, length;
    int32_t pid;
    uint32_t step;
    uint64_t order; /* of the process's next op */
    struct file_facts facts;
};

struct journal_entry {
    struct journal_record record;
    char path[PATH_MAX];
};

enum {
    JOURNAL_MEMORY = 1 << 12
};

struct journal {
    char folder[PATH_MAX];
    char scope[JOURNAL_SCOPE_SIZE];
    const char *home; /* the job's working directory */
    bool keeps;
    _Atomic uint64_t done[JOURNAL_MEMORY]; /* hashes of what this process need not do again */
};

/* journal.c. `journal` starts zeroed. */
bool journal_attach(struct journal *journal, const char *folder);

/* Call before a change to the entry's path, whose facts are filled in. Returns 0, or the errno for which the
 * change must not go ahead. */
int journal_prepare(struct journal *journal, enum touch touch, struct journal_entry *entry);

/* Call once a path that was free has been taken. */
void journal_made(struct journal *journal, struct journal_entry *entry);

int journal_append(struct journal *journal, enum touch touch, struct journal_entry *entry);

/* These two are for a rename of a folder, and for one that no wrapper will see. */
int journal_prepare_tree(struct journal *journal, struct journal_entry *from, struct journal_entry *to);
int journal_prepare_neighbours(struct journal *journal, struct journal_entry *entry);

/* journal_files.c */
struct file_facts facts_of(const struct stat *status);

/* Follows no last link. */
struct file_facts facts_at(const char *path);

/* Makes a path absolute, with no links among its folders. False if it leads nowhere, or through the system's
 * own files. */
bool path_resolve(int folder, const char *path, bool follow, char resolved[PATH_MAX]);

/* NULL unless the path is the folder or lies in it; else the rest, from its slash on. */
const char *path_below(const char *path, const char *folder);

/* False for caches, the system's files and ndbisect's own. */
bool journal_covers(const struct journal *journal, const char *path);

bool kept_path(char path[PATH_MAX], const char *folder, const char *kind, const struct file_facts *facts);

/* Returns 0 or an errno. `to` is empty. */
int copy_bytes(int from, int to);
