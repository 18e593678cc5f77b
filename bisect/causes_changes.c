/* Puts what changed in the code beside an origin: source files, packages and the commit. */
#include "bisect/inquiry.h"
#include "bisect/settings.h"
#include "util/text.h"

enum {
    MOST_NAMED = 3
};

enum bearing {
    BEARING_OWN_FILE, /* on the op's stack */
    BEARING_SOURCE,
    BEARING_LIBRARY, /* which ran the op */
    BEARING_PACKAGE, /* which is merely installed */
    BEARING_NONE
};

static bool on_stack(const struct event *event, const char *file)
{
    for (int i = 0; event && i < event->info->site->frame_count; i++)
        if (strcmp(event->info->site->frames[i].file, file) == 0)
            return true;
    return false;
}

static enum bearing bearing_of(const struct inquiry *inquiry, const struct setting_difference *difference)
{
    const char *key = difference->key;
    if (setting_rule(key)->cause != CAUSE_CODE_CHANGE || setting_repeats(&inquiry->settings, difference))
        return BEARING_NONE;
    if (starts_with(key, "source.") && on_stack(inquiry->claim->at, key + strlen("source.")))
        return BEARING_OWN_FILE;
    if (setting_is_source(key))
        return BEARING_SOURCE;
    return starts_with(key, "package.") || starts_with(key, "python.") ? BEARING_PACKAGE : BEARING_LIBRARY;
}

static const struct setting_difference *find_setting(const struct inquiry *inquiry, const char *prefix)
{
    for (size_t i = 0; i < inquiry->settings.count; i++)
        if (starts_with(inquiry->settings.items[i].key, prefix))
            return &inquiry->settings.items[i];
    return NULL;
}

bool blame_code(struct inquiry *inquiry)
{
    const struct setting_difference *first = NULL, *commit = find_setting(inquiry, "git.commit");
    int named = 0;
    for (enum bearing bearing = 0; bearing < BEARING_NONE; bearing++) {
        /* Any package may have made a value that enters from outside. */
        if (bearing == BEARING_PACKAGE && first && inquiry->claim->clue != CLUE_FOREIGN)
            break;
        for (size_t i = 0; i < inquiry->settings.count; i++) {
            const struct setting_difference *difference = &inquiry->settings.items[i];
            /* However many files were edited, there is room to name the framework. */
            if (bearing_of(inquiry, difference) != bearing ||
                named >= MOST_NAMED - (bearing < BEARING_LIBRARY))
                continue;
            first = first ? first : difference;
            add_evidence(inquiry, "%s", difference->text);
            named++;
        }
    }
    if (first && commit)
        add_evidence(inquiry, "%s", commit->text);
    return first && decide(inquiry, CAUSE_CODE_CHANGE, setting_rule(first->key)->fix);
}

/* A file that only sets constants is on no op's stack, so only the commit shows that it changed. */
bool blame_commit(struct inquiry *inquiry)
{
    const struct setting_difference *commit = find_setting(inquiry, "git.commit");
    if (!commit || !commands_equal(inquiry->finding))
        return false;
    add_evidence(inquiry, "%s", commit->text);
    return decide(inquiry, CAUSE_CODE_CHANGE,
                  "see what `git diff` of the two commits changes about this line");
}

/* Another version of the framework may draw more, or less, for one call of the user's. */
bool rule_changed_draw(struct inquiry *inquiry)
{
    const struct event *at = inquiry->claim->at;
    if (inquiry->claim->clue != CLUE_EXTRA_DRAW || !event_in_library(at) ||
        !inquiry->graph->libraries_differ || inquiry->graph->sources_differ ||
        strcmp(inquiry->finding->commands[SIDE_A] + strcspn(inquiry->finding->commands[SIDE_A], " "),
               inquiry->finding->commands[SIDE_B] + strcspn(inquiry->finding->commands[SIDE_B], " ")) != 0)
        return false;
    add_evidence(inquiry, "only the library of run %s makes this draw, so all later random numbers differ",
                 side_name(at->side));
    return blame_code(inquiry);
}
