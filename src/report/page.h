/* A finding as one HTML file, with no script and nothing to fetch. */
#pragma once

#include "report/report.h"

/* Whether the file can be written; it is left as it was. `folder`, unless NULL, is about to be made. */
bool page_try(const char *path, const char *folder, struct error *error);
bool page_write(const char *path, const struct finding *finding, const struct check_summary *check,
                struct error *error);

/* The rest is for the page's own files. */
struct page {
    FILE *out;
    struct arena arena;
    const struct finding *finding;
};

/* Only the format is markup: each %s is shown as text, whatever it holds. */
__attribute__((format(printf, 2, 3))) void page_put(struct page *page, const char *format, ...);

/* A round distance between labels, such that a length has at most `most` of them. */
double page_tick(double length, int most);

/* A power of ten: "0.01", "1e-07". */
const char *page_power(struct page *page, double exponent);

/* Each writes a section, or nothing if it has nothing to show. */
void page_course(struct page *page);
void page_map(struct page *page);
void page_growth(struct page *page);
void page_elements(struct page *page);
void page_settings(struct page *page);

/* page_chart.c */
struct point {
    double x, y;
};

struct chart {
    const char *title, *x_name;
    enum {
        SCALE_LINEAR,
        SCALE_PERCENT,
        SCALE_LOG
    } scale;
    struct span_of_x {
        double first, last;
    } x;
    struct series {
        const struct point *points; /* by x; those that the scale cannot show leave a gap */
        size_t count;
    } series[SIDES]; /* with two, they are the runs */
};

void page_chart(struct page *page, const struct chart *chart);

/* Labels from `first` to `end`, inside an <svg>; `length` is the distance between its edges. */
void page_axis(struct page *page, double first, double end, double length, double offset, int y);
