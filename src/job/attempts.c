#include "job/attempts.h"

#include "job/identity.h"
#include "util/hash.h"
#include "util/text.h"

#include <dirent.h>
#include <inttypes.h>
#include <limits.h>
#include <stdio.h>

#define SERIES_NOTE "launch.series"
#define COMMAND_NOTE "launch.command"

struct survey {
    bool in_series, in_job; /* a launch of an earlier restart is */
    int last_repeat;        /* in which our slot is taken, or -1 */
    bool repeatable;        /* a launch in our slot had this command, and may be taken for this job's */
};

static void survey_file(struct survey *survey, const struct attempt_identity *attempt, const char *directory,
                        const char *name, const char *stem, bool ignore_idle)
{
    char path[PATH_MAX + NAME_MAX];
    struct attempt_mark mark = name_attempt(name);
    bool launch = name_is_launch(name);
    snprintf(path, sizeof path, "%s/%s", directory, name);
    if (mark.requeues != attempt->mark.requeues || mark.restarts != attempt->mark.restarts) {
        if (launch && attempt_compare(mark, attempt->mark) < 0) {
            survey->in_series = survey->in_series || trace_has_note(path, SERIES_NOTE, attempt->series);
            survey->in_job |= names_share_job(stem, name);
        }
        return;
    }
    const char *rest = starts_with(name, stem) ? name + strlen(stem) : "";
    if (strcmp(rest, TRACE_SUFFIX) != 0 &&
        strspn(rest, ATTEMPT_SEPARATOR COMMAND_SEPARATOR PROCESS_SEPARATOR) == 0)
        return;
    if (!(launch && ignore_idle) && mark.repeats > survey->last_repeat)
        survey->last_repeat = mark.repeats;
    struct file_state state;
    if (launch && trace_has_note(path, COMMAND_NOTE, attempt->command) &&
        trace_read_state(path, &state) == FILE_GOOD)
        survey->repeatable |= identity_is_unique() || !(state.ending == ENDING_STEPS ||
                                                        (state.ending == ENDING_EXIT && state.status == 0));
}

void attempt_identify(struct attempt_identity *attempt, const char *directory, const char *stem,
                      char *const *command, bool ignore_idle)
{
    uint64_t series, words = 0, job;
    *attempt = (struct attempt_identity){{identity_requeues(), identity_restarts()}};
    if (identity_series(&series))
        snprintf(attempt->series, sizeof attempt->series, "%016" PRIx64, series);
    if (!identity_job(&job) && !*attempt->series)
        return;
    for (; *command; command++)
        words = hash_text(words, *command);
    snprintf(attempt->command, sizeof attempt->command, "%016" PRIx64, words);

    struct survey survey = {.last_repeat = -1};
    DIR *files = opendir(directory);
    for (struct dirent *entry; files && (entry = readdir(files));)
        if (name_is_trace_file(entry->d_name))
            survey_file(&survey, attempt, directory, entry->d_name, stem, ignore_idle);
    if (files)
        closedir(files);
    attempt->resumes =
        *attempt->series ? survey.in_series || (survey.in_job && identity_is_unique()) : survey.in_job;
    attempt->mark.repeats = survey.repeatable ? survey.last_repeat + 1 : 0;
}

void attempt_suffix(const struct attempt_identity *attempt, char *suffix, size_t size)
{
    const struct attempt_mark mark = attempt->mark;
    *suffix = '\0';
    if (mark.requeues || mark.restarts || mark.repeats)
        snprintf(suffix, size, ATTEMPT_SEPARATOR "%d.%d.%d", mark.requeues, mark.restarts, mark.repeats);
}

size_t attempt_notes(const struct attempt_identity *attempt, struct note *notes)
{
    size_t count = 0;
    if (*attempt->series)
        notes[count++] = (struct note){SERIES_NOTE, attempt->series};
    if (*attempt->command)
        notes[count++] = (struct note){COMMAND_NOTE, attempt->command};
    return count;
}
