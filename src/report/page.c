/* The page's frame and its first section, which is the text report laid out anew. */
#include "report/page.h"

#include "report/transcript.h"
#include "util/hash.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

extern const char page_style[];

static const char *const style_classes[] = {
    [STYLE_PLAIN] = "plain", [STYLE_BOLD] = "bold", [STYLE_DIM] = "dim",
    [STYLE_GOOD] = "good",   [STYLE_BAD] = "bad",   [STYLE_UNSURE] = "unsure"};

static const char *const ledes[] = {
    [VERDICT_IDENTICAL] =
        "Two runs, A and B, were recorded and compared one operation (op) at a time. They agree.",
    [VERDICT_DIVERGED] =
        "Two runs, A and B, were recorded and compared one operation (op) at a time. This is "
        "where they first part, why, and what to change.",
    [VERDICT_INCONCLUSIVE] = "Two runs, A and B, were recorded so as to be compared one operation (op) at a "
                             "time. No divergence was found, but the record is not enough to rule one out.",
};

static const struct {
    const char *word, *meaning;
} glossary[] = {
    {"op", "One operation on tensors, such as a matrix product. A hash of each op's inputs and outputs was "
           "recorded, so a change of one bit shows."},
    {"step", "One update of the weights, or one iteration that the program marks. Steps count from 0."},
    {"origin", "An op where a difference begins. The ops after it only pass the difference on."},
    {"likely, confirmed", "A likely cause is inferred from the two recordings. A confirmed one was shown by "
                          "running the program or the op again."},
    {"alone", "What the origin's op gave when it was run by itself, again and again, on the same inputs."},
    {"relative difference", "The size of A minus B, over the size of the tensor. One rounding in float32 is "
                            "about 1e-07."},
    {"ulp", "The gap between a floating-point number and the next: the least by which two can differ."},
};

static bool is_headline(const struct passage *passage)
{
    return !passage->label && passage->style >= STYLE_GOOD;
}

static const struct passage *find_headline(const struct transcript *transcript)
{
    const struct passage *found = NULL;
    for (size_t i = 0; i < transcript->passages.count; i++)
        if (is_headline(&transcript->passages.items[i]) && (!found || found->style == STYLE_UNSURE))
            found = &transcript->passages.items[i];
    return found;
}

static void put_head(struct page *page, const char *title)
{
    page_put(page,
             "<!DOCTYPE html>\n<html lang=\"en\">\n<head>\n<meta charset=\"utf-8\">\n"
             "<meta http-equiv=\"Content-Security-Policy\" content=\"default-src 'none'; "
             "style-src 'unsafe-inline'; base-uri 'none'; form-action 'none'\">\n"
             "<meta name=\"viewport\" content=\"width=device-width, initial-scale=1\">\n"
             "<title>%s</title>\n<style>\n",
             title);
    fputs(page_style, page->out);
    const char *verdict = verdict_name(page->finding->verdict);
    page_put(page,
             "</style>\n</head>\n<body class=\"%s\">\n<main>\n<header>\n"
             "<p class=\"eyebrow\"><span class=\"verdict\">%s</span> ndbisect report</p>\n"
             "<h1>%s</h1>\n<p class=\"note\">%s</p>\n</header>\n",
             verdict, verdict, title, ledes[page->finding->verdict]);
}

/* Rows that stand together in the text report share a card. */
static void put_finding(struct page *page, const struct transcript *transcript,
                        const struct passage *headline)
{
    bool open = false;
    const char *label = "";
    page_put(page, "<section id=\"finding\">\n");
    for (size_t i = 0; i < transcript->passages.count; i++) {
        const struct passage *passage = &transcript->passages.items[i];
        if (open && (passage->after_gap || !passage->label))
            page_put(page, "</dl>\n");
        bool continues = open && !passage->after_gap;
        open = passage->label != NULL;
        if (!open && passage != headline)
            page_put(page, "<p class=\"aside %s\">%s</p>\n", style_classes[passage->style], passage->text);
        if (!open)
            continue;
        if (!continues)
            page_put(page, "<dl class=\"card rows\" data-first=\"%s\">\n", passage->label);
        if (*passage->label || !continues)
            page_put(page, "<dt>%s</dt>", label = passage->label);
        page_put(page, "<dd class=\"%s\" data-row=\"%s\">%s</dd>\n", style_classes[passage->style], label,
                 passage->text);
    }
    page_put(page, open ? "</dl>\n</section>\n" : "</section>\n");
}

static void put_foot(struct page *page)
{
    page_put(page, "<footer>\n<h2>Words on this page</h2>\n<dl>\n");
    for (size_t i = 0; i < COUNT_OF(glossary); i++)
        page_put(page, "<div><dt>%s</dt><dd>%s</dd></div>\n", glossary[i].word, glossary[i].meaning);
    page_put(page,
             "</dl>\n<p>Made by ndbisect %s, which finds the first op at which two runs of a program "
             "diverge.</p>\n</footer>\n</main>\n</body>\n</html>\n",
             NDBISECT_VERSION);
}

static bool cannot_write(const char *path, struct error *error)
{
    return FAIL(error, "cannot write the page %s: %s", path, strerror(errno));
}

static bool lies_in(const char *path, const char *folder)
{
    size_t length = strlen(folder);
    while (length > 1 && folder[length - 1] == '/')
        length--;
    return strncmp(path, folder, length) == 0 && strrchr(path, '/') == path + length && path[length + 1];
}

bool page_try(const char *path, const char *folder, struct error *error)
{
    int file = open(path, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0666);
    if (file >= 0)
        return close(file) == 0 && unlink(path) == 0 ? true : cannot_write(path, error);
    struct stat status;
    if (errno != EEXIST)
        return (errno == ENOENT && folder && lies_in(path, folder)) || cannot_write(path, error);
    if (stat(path, &status) == 0 && S_ISDIR(status.st_mode))
        errno = EISDIR;
    else if (access(path, W_OK) == 0)
        return true;
    return cannot_write(path, error);
}

bool page_write(const char *path, const struct finding *finding, const struct check_summary *check,
                struct error *error)
{
    struct page page = {fopen(path, "we"), .finding = finding};
    if (!page.out)
        return cannot_write(path, error);
    struct transcript transcript;
    transcript_begin(&transcript);
    report_print_text(finding, check);
    transcript_end();

    const struct passage *headline = find_headline(&transcript);
    put_head(&page, headline ? headline->text : verdict_name(finding->verdict));
    put_finding(&page, &transcript, headline);
    page_course(&page);
    page_map(&page);
    page_growth(&page);
    page_elements(&page);
    page_settings(&page);
    put_foot(&page);
    transcript_free(&transcript);
    arena_free(&page.arena);
    bool failed = ferror(page.out);
    return (fclose(page.out) == 0 && !failed) || cannot_write(path, error);
}
