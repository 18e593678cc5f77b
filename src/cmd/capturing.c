#include "cmd/capturing.h"

#include "job/selector.h"
#include "job/variables.h"
#include "report/terminal.h"
#include "trace/captures.h"

#include <dirent.h>

bool capturing_begin(const struct options *options, struct error *error)
{
    const char *text = option_setting(options, OPTION_CAPTURE, VARIABLE_CAPTURE);
    const char *size = option_setting(options, OPTION_CAPTURE_SIZE, VARIABLE_CAPTURE_SIZE);
    if (!text)
        return !option_given(options, OPTION_CAPTURE_SIZE) || FAIL(error, "--capture-size needs --capture");
    struct selection selection;
    struct error cause;
    struct arena arena = {0};
    uint64_t bytes;
    bool understood = selection_parse(arena_format(&arena, "%s", text), &selection, &cause);
    arena_free(&arena);
    if (!understood)
        return FAIL(error, "in --capture, %.900s", cause.message);
    return !size || capture_size_parse(size, &bytes, &cause) ||
           FAIL(error, "in " VARIABLE_CAPTURE_SIZE ", %.900s", cause.message);
}

void capturing_report(const char *trace)
{
    const char *text = getenv(VARIABLE_CAPTURE);
    if (!text || !*text)
        return;
    char path[PATH_MAX];
    snprintf(path, sizeof path, "%s/" CAPTURE_FOLDER, trace);
    DIR *folder = opendir(path);
    size_t count = 0;
    for (const struct dirent *entry; folder && (entry = readdir(folder));)
        count += strchr(entry->d_name, '-') != NULL;
    if (folder)
        closedir(folder);
    if (count > 0)
        print_message("captured %zu op%s in %s; that is your program's data", count, count == 1 ? "" : "s",
                      path);
    else
        print_message("nothing was captured for '%s'; `ndbisect show --ops %s` lists the ops", text, trace);
}
