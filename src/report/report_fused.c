/* What a kernel of a compiled region stands for in the run that works op by op. */
#include "report/report.h"
#include "report/terminal.h"
#include "trace/describe.h"
#include "util/text.h"
#include "util/words.h"

enum {
    MOST_LINES = 3,
    MOST_OPS_ON_A_LINE = 4
};

/* "aten::mul, aten::sum in model.norm at model.py:21"; advances past the ops of one site. */
static const char *describe_line(struct arena *arena, const struct fused *fused, size_t *next)
{
    const struct op_ref *first = &fused->ops.items[*next];
    const char *location = describe_location(arena, first->op->info->site), *text = NULL;
    for (int count = 0; *next < fused->ops.count; ++*next, count++) {
        const struct op_ref *at = &fused->ops.items[*next];
        const char *other = describe_location(arena, at->op->info->site);
        if (at->layer != first->layer || !texts_equal(location, other))
            break;
        if (count <= MOST_OPS_ON_A_LINE)
            text = words_join(arena, text, ", ", count < MOST_OPS_ON_A_LINE ? at->op->info->name : "...");
    }
    if (first->layer)
        text = arena_format(arena, "%s in %s", text, first->layer);
    return location ? arena_format(arena, "%s at %s", text, location) : text;
}

void print_fused(struct arena *arena, const struct origin *origin)
{
    const struct fused *fused = &origin->fused;
    size_t next = 0;
    for (int line = 0; line < MOST_LINES && next < fused->ops.count; line++)
        print_row(stdout, line ? "" : "eager", STYLE_PLAIN, describe_line(arena, fused, &next));
    if (next < fused->ops.count)
        print_row(stdout, "", STYLE_DIM,
                  arena_format(arena, "and %s, listed by --json",
                               words_count(arena, fused->ops.count - next, "more op")));
    if (fused->inferred)
        print_row(stdout, "", STYLE_DIM, "the kernel is inferred from its name");
}

bool print_regions_compared(struct arena *arena, const struct finding *finding)
{
    const char *text = NULL;
    for (int side = 0; side < SIDES; side++)
        if (finding->regions_compared[side] > 0)
            text = words_join(
                arena, text, " and ",
                arena_format(arena, "%s in %s",
                             words_count(arena, finding->regions_compared[side], "compiled region"),
                             side_name(side)));
    if (text)
        print_row(stdout, "compiled", STYLE_PLAIN,
                  arena_format(arena, "%s: what the program gets from them agrees with the other run", text));
    return text != NULL;
}
