/* The page's map of layers by steps. */
#include "report/page_shades.h"
#include "util/hash.h"
#include "util/words.h"

#include <math.h>

enum {
    MOST_RULED_COLUMNS = 50
};

static struct palette choose_palette(const struct overview *overview)
{
    double low = INFINITY, high = -INFINITY;
    for (size_t row = 0; row < overview->row_count; row++) {
        for (size_t column = 0; column < overview->column_count; column++) {
            double decade = floor(log10(overview->rows[row].cells[column].distance));
            low = isfinite(decade) ? fmin(low, fmin(decade, 0)) : low;
            high = isfinite(decade) ? fmax(high, fmin(decade, 0)) : high;
        }
    }
    if (low > high)
        return (struct palette){0};
    double decades = ceil((high + 1 - low) / DEPTHS);
    return (struct palette){fmin(low, 1 - decades * DEPTHS), decades};
}

static enum shade shade_of(const struct cell *cell, struct palette palette)
{
    if (cell->differing > 0 && !palette.decades)
        return shade_of_share((double)cell->differing / (double)(cell->differing + cell->agreeing));
    if (cell->differing > 0 && cell->distance > 0)
        return SHADE_FAINTEST +
               (int)fmax(0, fmin((log10(cell->distance) - palette.lowest) / palette.decades, DEPTHS - 1));
    return cell->differing    ? SHADE_UNSIZED
           : cell->lone       ? SHADE_LONE
           : cell->uncompared ? SHADE_UNCOMPARED
           : cell->agreeing   ? SHADE_AGREES
                              : SHADE_EMPTY;
}

/* "step 3", "steps 10 to 19" or "ops 1 to 500", for the overview's columns from `first` to `last`. */
static const char *page_span(struct page *page, size_t first, size_t last)
{
    const struct overview *overview = &page->finding->overview;
    uint64_t start = overview->first + first * overview->width, end = overview_last_in(overview, last);
    const char *noun = overview_unit(overview), *from = words_number(&page->arena, start);
    return end == start
               ? arena_format(&page->arena, "%s %s", noun, from)
               : arena_format(&page->arena, "%ss %s to %s", noun, from, words_number(&page->arena, end));
}

static const char *describe_cell(struct arena *arena, const struct cell *cell, struct palette palette)
{
    const struct {
        size_t count;
        const char *state;
    } tallies[] = {{cell->differing, "differing"},
                   {cell->agreeing, "agreeing"},
                   {cell->lone, "in one run"},
                   {cell->uncompared, "not compared"}};
    const char *text = NULL;
    for (size_t i = 0; i < COUNT_OF(tallies); i++)
        if (tallies[i].count > 0)
            text = words_join(
                arena, text, ", ",
                arena_format(arena, "%s %s", words_count(arena, tallies[i].count, "op"), tallies[i].state));
    return palette.decades && cell->distance > 0
               ? arena_format(arena, "%s; up to %.1e apart", text, cell->distance)
               : text;
}

/* Neighbours of one shade are one rectangle. Returns the set of shades used. */
static unsigned put_cells(struct page *page, const struct overview_row *row, struct palette palette)
{
    size_t count = page->finding->overview.column_count;
    unsigned used = 0;
    page_put(page, "<svg viewBox=\"0 0 %zu 1\" preserveAspectRatio=\"none\">", count);
    for (size_t first = 0, end; first < count; first = end) {
        enum shade shade = shade_of(&row->cells[first], palette);
        struct cell sum = {0};
        for (end = first; end < count && shade_of(&row->cells[end], palette) == shade; end++)
            cell_add(&sum, &row->cells[end]);
        used |= 1U << shade;
        if (shade != SHADE_EMPTY)
            page_put(page,
                     "<rect class=\"%s\" x=\"%zu\" width=\"%zu\" height=\"1\"><title>%s: %s</title></rect>",
                     shade_class(shade), first, end - first, page_span(page, first, end - 1),
                     describe_cell(&page->arena, &sum, palette));
    }
    page_put(page, "</svg>");
    return used;
}

/* NULL if there is no such origin, or only reruns showed it. */
static const struct overview_mark *find_mark(const struct finding *finding, size_t origin)
{
    for (size_t i = 0; i < finding->overview.mark_count && origin < finding->origins.count; i++)
        if (finding->overview.marks[i].op == finding->origins.items[origin].at.op)
            return &finding->overview.marks[i];
    return NULL;
}

static unsigned put_row(struct page *page, size_t index, struct palette palette)
{
    const struct overview *overview = &page->finding->overview;
    const struct overview_row *row = &overview->rows[index];
    const struct overview_mark *origin = find_mark(page->finding, 0);
    bool first = origin && origin->row == index;
    const char *name =
        row->last ? arena_format(&page->arena, "%s and %zu more", row->name, row->parts - 1) : row->name;
    page_put(page, "<div class=\"name%s\" title=\"%s%s%s\"><bdi>%s</bdi></div><div class=\"strip\">",
             first ? " bold" : "", row->name, row->last ? " to " : "", row->last ? row->last : "", name);
    unsigned used = put_cells(page, row, palette);
    for (size_t i = page->finding->origins.count; i-- > 0;) {
        const struct overview_mark *mark = find_mark(page->finding, i);
        if (mark && mark->row == index)
            page_put(page, "<i class=\"origin%s\" style=\"left:%g%%\" title=\"%s\"></i>", i ? " further" : "",
                     100 * ((double)mark->column + 0.5) / (double)overview->column_count,
                     describe_place(&page->arena, &page->finding->origins.items[i].at));
    }
    page_put(page, "</div>\n");
    return used;
}

void page_map(struct page *page)
{
    const struct finding *finding = page->finding;
    const struct overview *overview = &finding->overview;
    if (overview->row_count == 0)
        return;
    bool diverged = finding->verdict == VERDICT_DIVERGED;
    const struct palette palette =
        finding_has_sketches(finding) ? choose_palette(overview) : (struct palette){0};
    const char *unit = overview_unit(overview);
    page_put(
        page,
        "<section id=\"map\">\n<h2>%s</h2>\n<p class=\"note\">Rows are %s, in order of first use. Time runs "
        "to the right, %s to a column. %s</p>\n<div class=\"card\">\n"
        "<div class=\"map%s\" style=\"--columns:%zu;--rows:%zu\">\n",
        diverged ? "Where it starts, and how it spreads" : "What was compared",
        overview->by_layer ? "the layers and the work outside them" : "source lines",
        words_count(&page->arena, overview->width, unit),
        !diverged         ? ""
        : palette.decades ? "The colour is the largest relative difference in an op's output."
                          : "The colour is the share of ops whose outputs differ.",
        overview->column_count <= MOST_RULED_COLUMNS ? " ruled" : "", overview->column_count,
        overview->row_count);
    unsigned used = 0;
    for (size_t row = 0; row < overview->row_count; row++)
        used |= put_row(page, row, palette);
    page_put(page, "<div class=\"unit\">%s</div><svg class=\"axis\">", unit);
    page_axis(page, (double)overview->first, (double)overview->extent - 1,
              (double)(overview->width * overview->column_count), 0.5, 16);
    page_put(page, "</svg>\n</div>\n<p class=\"legend\">\n");
    if (find_mark(finding, 0))
        page_put(page, "<span><i class=\"origin\"></i>the origin</span>\n");
    if (find_mark(finding, 1))
        page_put(page, "<span><i class=\"origin further\"></i>a further origin</span>\n");
    page_legend(page, used, palette);
    page_put(page, "</p>\n</div>\n</section>\n");
}
