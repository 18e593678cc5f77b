/* Decides which ops this process records, from the detail, the window, the filters and the cap on its size.
 */
#include "job/identity.h"
#include "job/selector.h"
#include "job/variables.h"
#include "runtime/record.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static struct extent extent;
static uint64_t max_size;
static atomic_bool rank_wanted = true, full;
static _Atomic int64_t last_fork = -1; /* the step */

static bool read_max_size(struct error *error)
{
    const char *text = getenv(VARIABLE_MAX_SIZE);
    struct error cause;
    return !text || !*text || capture_size_parse(text, &max_size, &cause) ||
           FAIL(error, "in " VARIABLE_MAX_SIZE ", %.900s", cause.message);
}

bool selection_start(void)
{
    struct error error;
    if (!extent_from_environment(&extent, &error) || !read_max_size(&error)) {
        runtime_warn("not recording: %s", error.message);
        return false;
    }
    /* A program may write over its environment, to set its title. */
    for (int i = 0; i < EXTENT_SETTINGS; i++)
        if (extent.texts[i] && !(extent.texts[i] = strdup(extent.texts[i])))
            return false;
    int rank, world_size;
    if (extent.texts[EXTENT_RANKS])
        selection_set_rank(identity_rank(&rank, &world_size) ? rank : 0);
    settings.selective = extent_is_partial(&extent) || max_size > 0;
    return true;
}

void selection_set_rank(int rank)
{
    rank_wanted = extent_has_rank(&extent, rank);
}

void selection_describe(void (*note)(const char *key, const char *value))
{
    for (int i = 0; i < EXTENT_SETTINGS; i++)
        if (extent.texts[i])
            note(extent_names[i].note, extent.texts[i]);
    if (extent_is_partial(&extent))
        note(NOTE_PARTIAL, PARTIAL_REASON);
}

static void note_step(const char *key, uint32_t step)
{
    char number[16];
    snprintf(number, sizeof number, "%u", step);
    probe_note(key, number);
}

void selection_forking(void)
{
    last_fork = record_position().step;
}

void selection_stepped(uint32_t done)
{
    if (done == extent.first_step && last_fork >= 0)
        note_step(NOTE_FORKED, (uint32_t)last_fork);
}

void selection_check_size(struct writer *writer, uint32_t step)
{
    if (!max_size || writer_length(writer) < max_size || atomic_exchange(&full, true))
        return;
    note_step(NOTE_FULL, step);
    runtime_warn("the trace has reached its --max-size in step %u; the program runs on", step);
}

enum keeping selection_now(void)
{
    if (!settings.selective)
        return KEEP_ALL;
    if (full || !rank_wanted || !extent_has_step(&extent, record_position().step))
        return KEEP_NOTHING;
    return extent.detail == DETAIL_STEP ? KEEP_SUMMARY : KEEP_ALL;
}

enum detail probe_detail(void)
{
    return extent.detail;
}

bool probe_selective(void)
{
    return settings.selective;
}

bool probe_idle(void)
{
    return selection_now() != KEEP_ALL;
}

bool probe_summarizing(void)
{
    return selection_now() == KEEP_SUMMARY;
}

bool probe_wants_op(const char *name, const struct call_site *site)
{
    return !settings.selective || extent_has_op(&extent, name, site);
}

bool op_wants(const struct op *op, unsigned flags)
{
    if (!op || op->keeping != KEEP_SUMMARY)
        return op && op->keeping == KEEP_ALL;
    return flags & OPERAND_LOSS || (flags & OPERAND_WEIGHT && flags & OPERAND_WRITTEN);
}
