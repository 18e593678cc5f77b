/* Line charts. Only the lines are stretched to the width of the screen, so that labels keep their size. */
#include "report/page.h"
#include "util/words.h"

#include <math.h>

enum {
    HEIGHT = 140,
    MOST_X_TICKS = 6,
    MOST_Y_TICKS = 4,
    MOST_DOTS = 40
};

struct range {
    double low, high, tick;
};

/* Not finite for a value that the scale cannot show. */
static double scaled(const struct chart *chart, double y)
{
    return chart->scale == SCALE_LOG ? log10(y) : fabs(y) < 1e300 ? y : NAN;
}

static struct range find_range(const struct chart *chart)
{
    if (chart->scale == SCALE_PERCENT)
        return (struct range){0, 100, 25};
    double low = INFINITY, high = -INFINITY;
    for (int i = 0; i < SIDES; i++) {
        for (size_t j = 0; j < chart->series[i].count; j++) {
            double y = scaled(chart, chart->series[i].points[j].y);
            low = isfinite(y) ? fmin(low, y) : low;
            high = isfinite(y) ? fmax(high, y) : high;
        }
    }
    if (low > high)
        return (struct range){0};
    /* Labels have a few digits, and must not all be the same. */
    double length =
        fmax(high - low, chart->scale == SCALE_LOG ? MOST_Y_TICKS : fmax(fabs(high) * 1e-2, 1e-30));
    double tick = page_tick(length, MOST_Y_TICKS);
    low = floor(low / tick) * tick;
    return (struct range){low, fmax(ceil(high / tick) * tick, low + tick), tick};
}

static double height_of(const struct range *range, double y)
{
    return HEIGHT * (range->high - y) / (range->high - range->low);
}

void page_axis(struct page *page, double first, double end, double length, double offset, int y)
{
    uint64_t tick = (uint64_t)fmax(page_tick(fmax(end - first, 1), MOST_X_TICKS), 1);
    uint64_t unit = tick >= 1000000 ? 1000000 : tick >= 10000 ? 1000 : 1;
    for (uint64_t x = ((uint64_t)first + tick - 1) / tick * tick; (double)x <= end && x + tick > x; x += tick)
        page_put(page, "<text class=\"x\" x=\"%g%%\" y=\"%d\">%s%s</text>",
                 100 * ((double)x - first + offset) / length, y, words_number(&page->arena, x / unit),
                 x == 0 || unit == 1 ? ""
                 : unit == 1000      ? "k"
                                     : "M");
}

static void put_grid(struct page *page, const struct chart *chart, const struct range *range)
{
    long lines = lround((range->high - range->low) / range->tick);
    for (long i = 0; i <= lines; i++) {
        double y = (round(range->low / range->tick) + (double)i) * range->tick + 0.0,
               at = height_of(range, y);
        const char *label = chart->scale == SCALE_LOG       ? page_power(page, y)
                            : chart->scale == SCALE_PERCENT ? arena_format(&page->arena, "%g%%", y)
                                                            : arena_format(&page->arena, "%.4g", y);
        page_put(page,
                 "<line x2=\"100%%\" y1=\"%g\" y2=\"%g\"/><text class=\"y\" x=\"-8\" y=\"%g\">%s</text>", at,
                 at, at + 4, label);
    }
}

static void put_series(struct page *page, const struct chart *chart, const struct range *range,
                       const struct series *series, const char *class)
{
    double length = fmax(chart->x.last - chart->x.first, 1);
    page_put(
        page,
        "\n<svg class=\"%s\" height=\"%d\" viewBox=\"0 0 100 %d\" preserveAspectRatio=\"none\"><path d=\"",
        class, HEIGHT, HEIGHT);
    bool drawing = false;
    for (const struct point *point = series->points; point < series->points + series->count; point++) {
        double y = scaled(chart, point->y);
        if (isfinite(y))
            page_put(page, drawing ? "L%g %g" : "M%g %gh0", 100 * (point->x - chart->x.first) / length,
                     height_of(range, y));
        drawing = isfinite(y);
    }
    page_put(page, "\"/></svg>");
    for (size_t i = 0; i < series->count && series->count <= MOST_DOTS && !chart->series[SIDE_B].count; i++) {
        const struct point *point = &series->points[i];
        if (isfinite(scaled(chart, point->y)))
            page_put(page, "<circle cx=\"%g%%\" cy=\"%g\" r=\"2.5\"><title>%s %s: %g</title></circle>",
                     100 * (point->x - chart->x.first) / length, height_of(range, scaled(chart, point->y)),
                     chart->x_name, words_number(&page->arena, (uint64_t)point->x), point->y);
    }
}

void page_chart(struct page *page, const struct chart *chart)
{
    const struct range range = find_range(chart);
    if (range.tick == 0)
        return;
    bool both = chart->series[SIDE_B].count > 0;
    page_put(page, "<figure class=\"card chart\"><figcaption>%s", chart->title);
    if (both)
        page_put(page, " <span class=\"key a\">A</span> <span class=\"key b\">B</span>");
    page_put(page, "</figcaption>\n<div><svg role=\"img\" aria-label=\"%s\" height=\"%d\">", chart->title,
             HEIGHT);
    put_grid(page, chart, &range);
    page_axis(page, chart->x.first, chart->x.last, fmax(chart->x.last - chart->x.first, 1), 0, HEIGHT + 18);
    page_put(page, "<text class=\"x\" x=\"50%%\" y=\"%d\">%s</text>", HEIGHT + 34, chart->x_name);
    put_series(page, chart, &range, &chart->series[SIDE_A], both ? "a" : "gap");
    if (both)
        put_series(page, chart, &range, &chart->series[SIDE_B], "b");
    page_put(page, "</svg></div>\n</figure>\n");
}
