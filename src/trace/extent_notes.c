/* Reads from a trace's notes how much of its run it was to hold, and puts that in words. */
#include "trace/coverage.h"
#include "trace/describe.h"
#include "util/words.h"

const char *trace_extent(const struct trace *trace, struct extent *extent)
{
    struct error error;
    const struct trace_file *file = trace->processes.count ? trace->processes.items : trace->launches.items;
    const char *problem = NULL;
    for (int i = 0; i < EXTENT_SETTINGS; i++) {
        extent->texts[i] = file ? file_note(file, extent_names[i].note) : NULL;
        for (size_t j = 1; file && j < trace->processes.count; j++)
            if (trace->processes.items[j].notes.count > 0 &&
                file_note(&trace->processes.items[j], extent_names[i].note) != extent->texts[i])
                problem = "the processes were recorded with different details, windows or filters";
    }
    if (extent_parse(extent, false, &error))
        return problem;
    *extent = (struct extent){.every = 1, .last_step = NO_LAST_STEP};
    return "the trace has a detail, window or filter that this ndbisect does not know";
}

const char *describe_extent_options(struct arena *arena, const struct extent *extent)
{
    const char *text = NULL;
    for (int i = 0; i < EXTENT_SETTINGS; i++)
        if (extent->texts[i])
            text = words_join(
                arena, text, " ",
                arena_format(arena, "%s %s", extent_names[i].option, words_quote(arena, extent->texts[i])));
    return text ? text : "every op";
}
