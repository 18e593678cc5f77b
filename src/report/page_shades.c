#include "report/page_shades.h"

#include <math.h>

static const struct {
    const char *class, *meaning;
} shades[SHADE_COUNT] = {
    [SHADE_AGREES] = {"same", "agree"},
    {"d1", "up to 20% differ"},
    {"d2", "40%"},
    {"d3", "60%"},
    {"d4", "80%"},
    {"d5", "100%"},
    [SHADE_UNSIZED] = {"unsized", "differ, by an unknown amount"},
    [SHADE_LONE] = {"lone", "only in one run"},
    [SHADE_UNCOMPARED] = {"uncompared", "not compared"},
};

const char *shade_class(enum shade shade)
{
    return shades[shade].class;
}

enum shade shade_of_share(double share)
{
    return share > 0 ? SHADE_FAINTEST + (int)fmin(ceil(share * DEPTHS) - 1, DEPTHS - 1) : SHADE_AGREES;
}

void page_legend(struct page *page, unsigned used, struct palette palette)
{
    unsigned depths = ((1U << DEPTHS) - 1) << SHADE_FAINTEST;
    used |= used & depths ? depths : 0;
    for (enum shade shade = SHADE_AGREES; shade < SHADE_COUNT; shade++) {
        const char *meaning = shades[shade].meaning;
        if (palette.decades && depths & 1U << shade)
            meaning = shade == SHADE_DEEPEST
                          ? "more"
                          : arena_format(
                                &page->arena, "%sunder %s", shade == SHADE_FAINTEST ? "differ by " : "",
                                page_power(page, palette.lowest + palette.decades * (shade - SHADE_AGREES)));
        if (used & 1U << shade)
            page_put(page, "<span><i class=\"%s\"></i>%s</span>\n", shades[shade].class, meaning);
    }
}
