/* The page's section on how the difference grows: over the steps, and op by op. */
#include "report/page.h"
#include "trace/describe.h"
#include "util/words.h"

#include <math.h>

enum {
    MOST_POINTS = 200,
    MOST_OPEN_OPS = 10,
    NARROWEST_BAR = 2 /* in percent */
};

typedef double (*column_reader)(const struct overview_column *column);

static double read_share(const struct overview_column *column)
{
    size_t compared = column->total.differing + column->total.agreeing;
    return compared ? 100.0 * (double)column->total.differing / (double)compared : NAN;
}

static double read_distance(const struct overview_column *column)
{
    return column->total.distance;
}

static double read_loss_a(const struct overview_column *column)
{
    return column->has_losses ? column->losses[SIDE_A] : NAN;
}

static double read_loss_b(const struct overview_column *column)
{
    return column->has_losses ? column->losses[SIDE_B] : NAN;
}

static double read_loss_gap(const struct overview_column *column)
{
    return fabs(read_loss_a(column) - read_loss_b(column));
}

static struct series read_columns(struct page *page, column_reader read)
{
    const struct overview *overview = &page->finding->overview;
    struct point *points = arena_allocate(&page->arena, overview->column_count, sizeof *points);
    for (size_t i = 0; i < overview->column_count; i++) {
        const struct overview_column *column = &overview->columns[i];
        points[i] = (struct point){
            (double)(column->has_losses ? column->loss_step : overview_last_in(overview, i)), read(column)};
    }
    /* What follows the last step is other work, such as an evaluation. */
    bool afterwards = overview->by_step && overview->width == 1 &&
                      overview->extent == page->finding->steps + 1 &&
                      page->finding->origins.items->at.step < page->finding->steps;
    return (struct series){points, overview->column_count - afterwards};
}

/* A column of a few ops has no share to speak of. */
static struct series read_running_share(struct page *page)
{
    const struct overview *overview = &page->finding->overview;
    struct point *points = arena_allocate(&page->arena, overview->column_count, sizeof *points);
    struct overview_column sum = {0};
    for (size_t i = 0; i < overview->column_count; i++) {
        cell_add(&sum.total, &overview->columns[i].total);
        points[i] = (struct point){(double)overview_last_in(overview, i), read_share(&sum)};
    }
    return (struct series){points, overview->column_count};
}

static struct series read_weights(struct page *page, const struct spread *spread)
{
    size_t all = spread->by_step.count, count = all < MOST_POINTS ? all : MOST_POINTS;
    struct point *points = arena_allocate(&page->arena, count, sizeof *points);
    for (size_t i = 0; i < count; i++) {
        const struct growth *growth = &spread->by_step.items[count > 1 ? i * (all - 1) / (count - 1) : 0];
        points[i] = (struct point){growth->at.step, growth->distance};
    }
    return (struct series){points, count};
}

static void put_charts(struct page *page, const struct spread *spread, bool sized)
{
    const struct overview *overview = &page->finding->overview;
    const char *unit = overview_unit(overview);
    const struct span_of_x x = {(double)overview->first, (double)overview->extent - 1};
    page_put(page, "<div class=\"charts\">\n");
    if (spread->by_step.count > 1 && overview->by_step)
        page_chart(
            page,
            &(struct chart){
                "Largest relative difference in a weight", unit, SCALE_LOG, x, {read_weights(page, spread)}});
    else if (sized)
        page_chart(page, &(struct chart){"Largest relative difference in an output",
                                         unit,
                                         SCALE_LOG,
                                         x,
                                         {read_columns(page, read_distance)}});
    if (overview->by_step)
        page_chart(page,
                   &(struct chart){
                       "Share of ops that differ", unit, SCALE_PERCENT, x, {read_columns(page, read_share)}});
    else
        page_chart(
            page,
            &(struct chart){
                "Share of the ops so far that differ", unit, SCALE_PERCENT, x, {read_running_share(page)}});
    page_chart(page, &(struct chart){"The loss",
                                     unit,
                                     SCALE_LINEAR,
                                     x,
                                     {read_columns(page, read_loss_a), read_columns(page, read_loss_b)}});
    page_chart(page, &(struct chart){"Gap between the two losses, where there is one",
                                     unit,
                                     SCALE_LOG,
                                     x,
                                     {read_columns(page, read_loss_gap)}});
    page_put(page, "</div>\n");
}

static bool has_size(const struct growth *growth)
{
    return growth->distance > 0 && isfinite(growth->distance);
}

static void put_bar(struct page *page, const struct spread *spread, const struct growth *growth, double low,
                    double high)
{
    const struct op_info *info = growth->at.op->info;
    const char *where = growth->at.layer ? growth->at.layer : describe_location(&page->arena, info->site);
    bool amplifies = growth->at.op == spread->amplifier.at.op;
    page_put(page, "<div class=\"bar%s\"><span title=\"%s\"><b>%s</b> %s%s</span><span>",
             amplifies ? " amplifier" : "", describe_place(&page->arena, &growth->at), info->name,
             amplifies ? "(amplifies most) " : "", where ? where : "");
    if (has_size(growth))
        page_put(page, "<i style=\"width:%g%%\"></i>",
                 fmax(100 * (log10(growth->distance) - low) / (high - low), NARROWEST_BAR));
    page_put(page, "</span><span>%s</span></div>\n",
             growth->distance < 0 ? "unknown" : arena_format(&page->arena, "%.1e", growth->distance));
}

static void put_path(struct page *page, const struct spread *spread)
{
    double low = INFINITY, high = -INFINITY;
    for (size_t i = 0; i < spread->path.count; i++) {
        if (has_size(&spread->path.items[i])) {
            low = fmin(low, log10(spread->path.items[i].distance) - 1);
            high = fmax(high, log10(spread->path.items[i].distance));
        }
    }
    if (spread->path.count < 2 || low > high)
        return;
    page_put(page,
             "<figure class=\"card path\"><figcaption>Relative difference op by op from the origin, on a "
             "log scale</figcaption>\n");
    for (size_t i = 0; i < spread->path.count; i++) {
        if (i == MOST_OPEN_OPS)
            page_put(page, "<details><summary>%s</summary>\n",
                     words_count(&page->arena, spread->path_length - i, "later op"));
        if (i == spread->path.count / 2 && spread->path_length > spread->path.count)
            page_put(page, "<p class=\"note\">Left out here: %s.</p>\n",
                     words_count(&page->arena, spread->path_length - spread->path.count, "op"));
        put_bar(page, spread, &spread->path.items[i], low, high);
    }
    page_put(page, spread->path.count > MOST_OPEN_OPS ? "</details>\n</figure>\n" : "</figure>\n");
}

void page_growth(struct page *page)
{
    const struct finding *finding = page->finding;
    if (finding->origins.count == 0 || finding->overview.column_count < 2)
        return;
    const struct spread *spread = &finding->origins.items->spread;
    bool sized = finding_has_sketches(finding);
    page_put(page, "<section id=\"growth\">\n<h2>How it grows</h2>\n<p class=\"note\">");
    page_put(page, sized ? "Differences between tensors are estimated from short summaries of them.</p>\n"
                         : "The recordings show which tensors differ, but not by how much. Recording with "
                           "<code>--sketch</code> adds that.</p>\n");
    put_charts(page, spread, sized);
    if (sized)
        put_path(page, spread);
    page_put(page, "</section>\n");
}
