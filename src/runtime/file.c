/* This process's trace file and its notes. Shells and helpers that run no op never make one. */
#include "job/process.h"
#include "runtime/runtime.h"
#include "runtime/stacks.h"
#include "util/shield.h"

#include <errno.h>
#include <inttypes.h>
#include <pthread.h>
#include <stdalign.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

enum {
    MAX_NOTES = 4096,
    MAX_FACTS = 256,
    PAGE_BYTES = 4096,
    MAX_IMAGES = 1000,
    NOTE_SIZE = 256
};

/* Guards the notes, and the making of the file. */
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static struct note notes[MAX_NOTES];
static _Atomic size_t note_count;
static struct note facts[MAX_FACTS];
static size_t fact_count;

/* Set once the file has its first notes. The kernel clears it in a child, even if the fork went past libc. */
static struct {
    alignas(PAGE_BYTES) atomic_bool ready;
} page;

static struct writer *_Atomic writer;
static struct writer *volatile inherited; /* stays reachable, for a program that checks for leaks */
static char path[PATH_MAX];
static _Atomic pid_t owner;
static atomic_bool failed;
static atomic_int known_rank;
static struct file_header *_Atomic launch_header; /* mapped once a probe has attached */

/* The nearest ancestor by fork that had a file, whose memory this process inherited. */
static char forked_from[PATH_MAX];
static uint64_t first_order;

static struct note *find_note(const char *key)
{
    for (size_t i = 0; i < note_count; i++)
        if (strcmp(notes[i].key, key) == 0)
            return &notes[i];
    return NULL;
}

/* Each store leaves the table whole, since another thread may fork at any moment. Returns whether it is news.
 */
static bool keep_note(const char *key, const char *value)
{
    struct note *note = find_note(key);
    if (note && strcmp(note->value, value) == 0)
        return false;
    char *copy = strdup(value);
    if (copy && note) {
        char *old = (char *)note->value;
        note->value = copy;
        atomic_thread_fence(memory_order_release);
        free(old);
    } else if (copy && note_count < MAX_NOTES && (notes[note_count].key = strdup(key))) {
        notes[note_count].value = copy;
        note_count++;
    } else {
        free(copy);
    }
    return true;
}

/* Facts are gathered anew in each process, and do not override what a probe has said. */
static void keep_fact(const char *key, const char *value)
{
    if (strcmp(key, "process.rank") == 0 && !find_note(key))
        known_rank = (int)strtol(value, NULL, 10);
    if (find_note(key))
        return;
    char *copy = fact_count < MAX_FACTS ? malloc(strlen(key) + strlen(value) + 2) : NULL;
    if (!copy) {
        file_fail(ENOMEM);
        return;
    }
    char *value_copy = stpcpy(copy, key) + 1;
    stpcpy(value_copy, value);
    facts[fact_count++] = (struct note){copy, value_copy};
}

static struct writer *create_file(void)
{
    for (int image = 0; image < MAX_IMAGES && process_file_path(path, settings.launch_path, getpid(), image);
         image++) {
        struct writer *created = writer_create(path, FILE_PROCESS);
        if (created || errno != EEXIST)
            return created;
    }
    return NULL;
}

static void open_file(void)
{
    owner = getpid();
    writer = create_file();
    if (!writer) {
        file_fail(errno);
        return;
    }
    fact_count = 0;
    if (forked_from[0]) {
        char order[32];
        snprintf(order, sizeof order, "%" PRIu64, first_order);
        keep_fact("process.forked_from", strrchr(forked_from, '/') + 1);
        keep_fact("process.first_order", order);
    }
    facts_gather(keep_fact);
    marks_describe(keep_fact);
    selection_describe(keep_fact);
    if (!writer_add_notes(writer, facts, fact_count) || !writer_add_notes(writer, notes, note_count))
        file_fail(errno);
    while (fact_count > 0)
        free((char *)facts[--fact_count].key);
    madvise(&page, sizeof page, MADV_WIPEONFORK);
    page.ready = true;
}

static void provide_file(void *unused)
{
    (void)unused;
    if (owner && owner != getpid())
        runtime_forked();
    pthread_mutex_lock(&lock);
    if (!writer && !failed)
        open_file();
    pthread_mutex_unlock(&lock);
}

struct writer *file_writer(void)
{
    if (!page.ready && !failed)
        run_aside(provide_file, NULL);
    return failed ? NULL : writer;
}

const char *file_name(void)
{
    return strrchr(path, '/') + 1;
}

int file_rank(void)
{
    return known_rank;
}

void file_fail(int error_number)
{
    recording = false;
    if (atomic_exchange(&failed, true))
        return;
    struct shield shield = shield_raise();
    if (writer)
        writer_set_failure(writer, error_number);
    bool is_news = true; /* a full disk stops every child of a job */
    if (launch_header)
        is_news = header_set_failure(launch_header, error_number);
    else
        trace_mark_failure(settings.launch_path, error_number);
    if (is_news)
        runtime_warn("recording stopped (%s); the program runs on", strerror(error_number));
    shield_lower(shield);
}

void file_forked(uint64_t next_order)
{
    pthread_mutex_init(&lock, NULL);
    if (writer) {
        memcpy(forked_from, path, sizeof path);
        inherited = writer;
    }
    page.ready = false;
    first_order = next_order;
    writer = NULL;
    owner = 0;
}

void file_mark_ending(enum ending ending, int status)
{
    if (owner != getpid() || !writer)
        return;
    if (ending != ENDING_NONE)
        device_finish();
    struct shield shield = shield_raise();
    writer_set_ending(writer, ending, status);
    shield_lower(shield);
}

/* Returns whether it is news. */
static bool add_note(const char *key, const char *value)
{
    struct shield shield = shield_lock(&lock);
    bool news = keep_note(key, value);
    if (news && writer && owner == getpid() && !writer_add_notes(writer, &(struct note){key, value}, 1))
        file_fail(errno);
    shield_unlock(&lock, shield);
    return news;
}

void probe_note(const char *key, const char *value)
{
    int saved_errno = errno;
    if (probe_recording())
        add_note(key, value);
    errno = saved_errno;
}

void probe_attached(const char *probe, const char *what)
{
    if (!probe_recording())
        return;
    int saved_errno = errno;
    char key[NOTE_SIZE];
    snprintf(key, sizeof key, "probe.%s", probe);
    struct shield shield = shield_raise();
    if (!launch_header)
        launch_header = header_map(settings.launch_path);
    shield_lower(shield);
    add_note(key, what);
    errno = saved_errno;
}

void probe_failed(const char *probe, const char *reason)
{
    if (!probe_recording())
        return;
    int saved_errno = errno;
    char key[NOTE_SIZE];
    snprintf(key, sizeof key, "failed.%s", probe);
    /* The file comes first, so that the note reaches it even if the table is full. */
    file_writer();
    if (add_note(key, reason))
        runtime_warn("the %s probe is off, and the program runs on: %s", probe, reason);
    errno = saved_errno;
}

void probe_set_rank(int rank, int world_size)
{
    char number[16];
    snprintf(number, sizeof number, "%d", rank);
    probe_note("process.rank", number);
    known_rank = rank;
    selection_set_rank(rank);
    snprintf(number, sizeof number, "%d", world_size);
    if (world_size > 0)
        probe_note("process.world_size", number);
}
