/* The colours of the page's two pictures; page.css has their values. */
#pragma once

#include "report/page.h"

enum shade {
    SHADE_EMPTY,
    SHADE_AGREES,
    SHADE_FAINTEST,
    SHADE_DEEPEST = SHADE_FAINTEST + 4,
    SHADE_UNSIZED,
    SHADE_LONE,
    SHADE_UNCOMPARED,
    SHADE_COUNT
};

enum {
    DEPTHS = SHADE_DEEPEST - SHADE_FAINTEST + 1
};

/* With sketches, each depth of colour is `decades` powers of ten, from `lowest` up. Otherwise it is a share.
 */
struct palette {
    double lowest, decades;
};

const char *shade_class(enum shade shade);
enum shade shade_of_share(double share);

/* `used` is a set of shades. */
void page_legend(struct page *page, unsigned used, struct palette palette);
