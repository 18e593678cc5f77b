/* The page's table of the two runs' settings, side by side. */
#include "bisect/settings.h"
#include "report/page.h"
#include "util/hash.h"
#include "util/text.h"
#include "util/words.h"

static const struct {
    const char *prefix, *gloss;
} kinds[] = {
    {"env.", "variable"}, {"mode.", "at the origin"}, {"source.", "checksum"},
    {"build.", "build"},  {"package.", "package"},    {"probe.", "version"},
};

static void put_setting(struct page *page, const char *key, const char *const values[SIDES], bool marked)
{
    const char *name = key, *gloss = "";
    for (size_t i = 0; i < COUNT_OF(kinds); i++) {
        if (starts_with(key, kinds[i].prefix)) {
            name = key + strlen(kinds[i].prefix);
            gloss = kinds[i].gloss;
        }
    }
    page_put(page, "<tr class=\"%s\"><th scope=\"row\">%s <small>%s</small></th>",
             marked ? "differs" : "alike", name, gloss);
    for (int side = 0; side < SIDES; side++)
        page_put(page, values[side] ? "<td>%s</td>" : "<td class=\"dim\">%s</td>",
                 values[side]               ? values[side]
                 : starts_with(key, "env.") ? "unset"
                                            : "not recorded");
    page_put(page, "</tr>\n");
}

static void put_pair(struct page *page, const char *name, const char *a, const char *b)
{
    const char *const values[SIDES] = {a && *a ? a : NULL, b && *b ? b : NULL};
    put_setting(page, name, values, !texts_equal(values[SIDE_A], values[SIDE_B]));
}

static void put_counts(struct page *page, const char *name, uint64_t a, uint64_t b, uint64_t usual)
{
    if (a > usual || b > usual)
        put_pair(page, name, words_number(&page->arena, a), words_number(&page->arena, b));
}

static void begin_table(struct page *page)
{
    page_put(page, "<table>\n<thead><tr><td></td><th scope=\"col\">Run A</th><th scope=\"col\">Run "
                   "B</th></tr></thead>\n");
}

void page_settings(struct page *page)
{
    const struct finding *finding = page->finding;
    const struct coverage *coverage = finding->coverage;
    struct setting_differences all = {0};
    settings_list(&page->arena, finding, &all);
    size_t differing = 0;
    for (size_t i = 0; i < all.count; i++)
        differing += all.items[i].text != NULL;

    page_put(
        page,
        "<section id=\"settings\">\n<h2>The two runs</h2>\n<p class=\"note\">Only settings that are known to "
        "affect results are recorded. %s</p>\n<div class=\"card\">\n",
        differing ? "Those that differ are marked." : "None of them differs.");
    begin_table(page);
    put_pair(page, "command", finding->commands[SIDE_A], finding->commands[SIDE_B]);
    put_counts(page, "ops", finding->ops[SIDE_A], finding->ops[SIDE_B], 0);
    put_counts(page, "steps", coverage[SIDE_A].steps, coverage[SIDE_B].steps, 0);
    put_counts(page, "ranks", (uint64_t)coverage[SIDE_A].ranks, (uint64_t)coverage[SIDE_B].ranks, 1);
    for (size_t i = 0; i < all.count; i++)
        if (all.items[i].text)
            put_setting(page, all.items[i].key, all.items[i].values, true);
    page_put(page, "</table>\n");
    if (all.count > differing) {
        page_put(page, "<details><summary>%s</summary>\n",
                 words_count(&page->arena, all.count - differing, differing ? "other setting" : "setting"));
        begin_table(page);
        for (size_t i = 0; i < all.count; i++)
            if (!all.items[i].text)
                put_setting(page, all.items[i].key, all.items[i].values, false);
        page_put(page, "</table>\n</details>\n");
    }
    page_put(page, "</div>\n</section>\n");
    free(all.items);
}
