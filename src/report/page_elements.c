/* The page's picture of the elements that differ at the origin. */
#include "report/page_shades.h"
#include "util/words.h"

/* One path for each shade, as a picture may have tens of thousands of cells. */
static void put_heat(struct page *page, const struct measurement *measurement)
{
    size_t rows = measurement->heat.rows, columns = measurement->heat.columns;
    page_put(page,
             "<svg class=\"heat\" role=\"img\" aria-label=\"The elements that differ\" style=\"--shape:%g\" "
             "viewBox=\"0 0 %zu %zu\" preserveAspectRatio=\"none\">"
             "<rect class=\"same\" width=\"100%%\" height=\"100%%\"/>\n",
             (double)rows / (double)columns, columns, rows);
    for (enum shade shade = SHADE_FAINTEST; shade <= SHADE_DEEPEST; shade++) {
        page_put(page, "<path class=\"%s\" d=\"", shade_class(shade));
        for (size_t row = 0; row < rows; row++) {
            const float *cells = measurement->heat.cells + row * columns;
            for (size_t first = 0, end; first < columns; first = end + 1) {
                for (end = first; end < columns && shade_of_share(cells[end]) == shade;)
                    end++;
                if (end > first)
                    page_put(page, "M%zu %zuh%zuv1H%zuz", first, row, end - first, first);
            }
        }
        page_put(page, "\"/>\n");
    }
    page_put(page, "</svg>\n");
}

static void put_absence(struct page *page, const struct measurement *measurement)
{
    if (measurement->obstacle)
        page_put(page, "There is no picture of them: %s.", measurement->obstacle);
    else if (page->finding->explanation.reruns > 0)
        page_put(page, "There is no picture of them, as the reruns saved no tensor of this op that differs.");
    else
        page_put(page,
                 "A recording holds hashes, not values. For a picture, whoever made the runs can use "
                 "<code>ndbisect explain A B --html FILE</code>, which reruns them as far as the origin.");
}

static void put_key(struct page *page, const struct measurement *measurement)
{
    struct arena *arena = &page->arena;
    uint64_t cells = (uint64_t)measurement->heat.rows * measurement->heat.columns;
    page_put(page, "<div><p class=\"bold\">%s of %s %s differ%s%s.</p>\n",
             words_number(arena, measurement->differing), measurement->left_out ? "the first" : "its",
             words_count(arena, measurement->count, "element"), measurement->where ? ", " : "",
             measurement->where ? measurement->where : "");
    if (cells < measurement->count) {
        page_put(page, "<p class=\"dim\">A cell stands for about %s.</p>\n<p class=\"legend\">\n",
                 words_count(arena, (measurement->count + cells - 1) / cells, "element"));
        page_legend(page, 1U << SHADE_AGREES | 1U << SHADE_DEEPEST, (struct palette){0});
    } else {
        page_put(page,
                 "<p class=\"dim\">A cell is one element.</p>\n<p class=\"legend\">\n"
                 "<span><i class=\"same\"></i>agrees</span>\n<span><i class=\"d5\"></i>differs</span>\n");
    }
    page_put(page, "</p></div>\n");
}

void page_elements(struct page *page)
{
    if (page->finding->origins.count == 0)
        return;
    const struct measurement *measurement = &page->finding->origins.items->measurement;
    page_put(page, "<section id=\"elements\">\n<h2>Which elements differ</h2>\n<p class=\"note\">");
    if (!measurement->heat.cells || !measurement->tensor) {
        put_absence(page, measurement);
        page_put(page, "</p>\n</section>\n");
        return;
    }
    page_put(page,
             "The %s of %s, %s, laid out as a matrix with its first element at the top left.</p>\n<div "
             "class=\"card\">\n",
             measurement->of_input ? "input" : "output",
             measurement->other_op ? measurement->other_op : "the origin", measurement->tensor);
    put_heat(page, measurement);
    put_key(page, measurement);
    page_put(page, "</div>\n</section>\n");
}
