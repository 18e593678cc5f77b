/* Marks the named regions of this process's trace, and says whether recording is paused between them. */
#include "trace/marks.h"
#include "job/control.h"
#include "runtime/runtime.h"
#include "util/hash.h"
#include "util/shield.h"

#include <errno.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>

enum {
    MAX_OPEN = 256
};

static const struct control unreachable;
static const struct control *control = &unreachable;
static bool starts_paused;
static uint64_t born;

/* Guards what follows, and keeps the notes in the order of the marks. */
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static _Atomic uint32_t seen, open_count, open_by_user, own_marks;
static struct open_region {
    uint64_t name;
    bool by_user;
} open_regions[MAX_OPEN];

static uint64_t now(void)
{
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return (uint64_t)time.tv_sec * 1000000000 + (uint64_t)time.tv_nsec;
}

void marks_start(void)
{
    const struct control *joined = control_join(settings.launch_path);
    starts_paused = control_starts_paused();
    control = joined ? joined : control;
    born = now();
}

void marks_forked(void)
{
    pthread_mutex_init(&lock, NULL);
    seen = own_marks = 0;
    born = now();
}

void marks_describe(void (*note)(const char *key, const char *value))
{
    char time[32];
    snprintf(time, sizeof time, "%" PRIu64, born);
    note(NOTE_BORN, time);
    if (starts_paused)
        note(NOTE_PAUSED, PAUSED_REASON);
}

static bool paused_at(uint32_t marks)
{
    return starts_paused && !(marks & CONTROL_OPEN) && open_count == 0;
}

bool probe_paused(void)
{
    return paused_at(control->marks);
}

bool marks_want_rows(void)
{
    return open_by_user > 0 || seen & CONTROL_OPEN;
}

uint32_t probe_era(void)
{
    return starts_paused ? own_marks + control->marks : 0;
}

uint32_t probe_mark_count(void)
{
    return own_marks;
}

static void write_mark(const char *key, const char *name, const char *facts)
{
    struct op_stamp position = record_position();
    struct writer *writer = file_writer();
    char *value;
    if (!writer)
        return;
    if (asprintf(&value, MARK_FORMAT, position.order, position.step, now(), name, facts ? facts : "") < 0) {
        file_fail(ENOMEM);
        return;
    }
    if (!writer_add_notes(writer, &(struct note){key, value}, 1))
        file_fail(errno);
    free(value);
}

static void notice(uint32_t marks)
{
    int saved_errno = errno;
    struct shield shield = shield_lock(&lock);
    if (marks > seen) {
        char number[16];
        snprintf(number, sizeof number, "%" PRIu32, marks >> CONTROL_SHIFT);
        write_mark(NOTE_MARK_SEEN, number, NULL);
        seen = marks;
    }
    shield_unlock(&lock, shield);
    errno = saved_errno;
}

bool marks_admit(void)
{
    uint32_t marks = control->marks;
    if (paused_at(marks))
        return false;
    if (marks != seen)
        notice(marks);
    return true;
}

static void keep_open(struct open_region region)
{
    if (open_count == MAX_OPEN)
        return;
    open_by_user += region.by_user;
    open_regions[open_count++] = region;
}

/* An end without a beginning must not pause the regions that are open. */
static void close_open(uint64_t name)
{
    for (uint32_t i = open_count; i-- > 0;) {
        if (open_regions[i].name == name) {
            open_by_user -= open_regions[i].by_user;
            open_regions[i] = open_regions[--open_count];
            return;
        }
    }
}

void probe_mark(bool begins, const char *name, const char *facts)
{
    if (!probe_recording())
        return;
    char line[MARK_MAX_NAME];
    int saved_errno = errno;
    struct shield shield = shield_lock(&lock);
    snprintf(line, sizeof line, "%s", name && *name ? name : "?");
    for (char *at = line; (at = strchr(at, '\n'));)
        *at = ' ';
    if (!begins)
        close_open(hash_text(0, line));
    own_marks++;
    write_mark(begins ? NOTE_MARK_BEGIN : NOTE_MARK_END, line, facts);
    if (begins)
        keep_open((struct open_region){hash_text(0, line), !facts});
    else
        record_flush_inflows();
    shield_unlock(&lock, shield);
    errno = saved_errno;
}
