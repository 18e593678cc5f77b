/* The page's strip of a whole run that was compared in parts, of which the map shows one. */
#include "report/page_shades.h"
#include "util/words.h"

static const struct {
    enum shade shade;
    const char *meaning;
} states[COURSE_STATES] = {
    [COURSE_AGREES] = {SHADE_AGREES, "agree"},
    [COURSE_UNCOMPARED] = {SHADE_UNCOMPARED, "not all compared"},
    [COURSE_LONE] = {SHADE_LONE, "some ops only in one run"},
    [COURSE_DIFFERS] = {SHADE_DEEPEST, "some ops differ"},
};

static unsigned put_states(struct page *page, const struct course *course, const char *unit)
{
    size_t count = course_column(course, course->extent - 1) + 1;
    unsigned used = 0;
    for (size_t first = 0, end = 0; first < count; first = end) {
        enum course_state state = course->states[first];
        while (end < count && course->states[end] == state)
            end++;
        used |= 1U << state;
        uint64_t from = first * course->width, to = end < count ? end * course->width : course->extent;
        if (state != COURSE_EMPTY)
            page_put(page,
                     "<rect class=\"%s\" x=\"%g\" width=\"%g\" height=\"1\"><title>%ss %s to %s: "
                     "%s</title></rect>",
                     shade_class(states[state].shade), (double)from / (double)course->extent,
                     (double)(to - from) / (double)course->extent, unit, words_number(&page->arena, from),
                     words_number(&page->arena, to - 1), states[state].meaning);
    }
    return used;
}

void page_course(struct page *page)
{
    const struct overview *overview = &page->finding->overview;
    const struct course *course = &overview->course;
    if (overview->row_count == 0 || course->extent < 2 ||
        (overview->first == 0 && overview->extent >= course->extent))
        return;
    const char *unit = overview_unit(overview);
    page_put(
        page,
        "<section id=\"course\">\n<h2>The whole run</h2>\n<p class=\"note\">The recordings are too long to "
        "hold, and were compared in parts. The pictures after this one show %ss %s to %s.</p>\n"
        "<div class=\"card\">\n<div class=\"map\" style=\"--rows:1\">\n<div class=\"unit\">all ops</div>"
        "<div class=\"strip\"><svg viewBox=\"0 0 1 1\" preserveAspectRatio=\"none\">",
        unit, words_number(&page->arena, overview->first), words_number(&page->arena, overview->extent - 1));
    unsigned used = put_states(page, course, unit);
    page_put(page, "</svg></div>\n<div class=\"unit\">%s</div><svg class=\"axis\">", unit);
    page_axis(page, 0, (double)course->extent - 1, (double)course->extent, 0.5, 16);
    page_put(page, "</svg>\n</div>\n<p class=\"legend\">\n");
    for (enum course_state state = COURSE_AGREES; state < COURSE_STATES; state++)
        if (used & 1U << state)
            page_put(page, "<span><i class=\"%s\"></i>%s</span>\n", shade_class(states[state].shade),
                     states[state].meaning);
    page_put(page, "</p>\n</div>\n</section>\n");
}
