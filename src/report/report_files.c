/* What the report says of the runs' files and trackers. */
#include "report/json.h"
#include "report/report.h"
#include "report/terminal.h"

void print_first_words(const struct finding *finding)
{
    for (size_t i = 0; i < finding->explanation.first_words.count; i++) {
        print_text(stdout, STYLE_UNSURE, finding->explanation.first_words.items[i]);
        fputs("\n\n", stdout);
    }
}

void print_files(struct arena *arena, const struct explanation *explanation)
{
    if (explanation->undone)
        print_row(stdout, "files", STYLE_PLAIN,
                  arena_format(arena, "the command changed or removed %s, so its runs were undone%s%s",
                               explanation->undone, explanation->output ? "; what the last wrote is in " : "",
                               explanation->output ? explanation->output : ""));
    if (explanation->trackers)
        print_row(stdout, "offline", STYLE_PLAIN,
                  arena_format(arena, "experiment trackers were put offline: %s", explanation->trackers));
}

json_t *json_files(const struct explanation *explanation)
{
    json_t *words = json_texts(explanation->first_words.items, explanation->first_words.count);
    return json_pack("{so s{so so} so}", "first_words", words, "files", "undone",
                     json_text(explanation->undone), "output", json_text(explanation->output), "offline",
                     json_text(explanation->trackers));
}
