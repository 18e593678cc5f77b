#include "report/transcript.h"

#include <string.h>

static struct transcript *current;

static void add(const char *label, enum style style, const char *text)
{
    struct arena *arena = &current->arena;
    if (!label && current->in_paragraph) {
        struct passage *last = &current->passages.items[current->passages.count - 1];
        last->text = arena_format(arena, "%s%s", last->text, text);
        return;
    }
    LIST_ADD(current->passages, (struct passage){label ? arena_format(arena, "%s", label) : NULL,
                                                 arena_format(arena, "%s", text), style, current->gap});
    current->in_paragraph = !label;
    current->gap = false;
}

/* The report ends its lines, and leaves its gaps, with plain stdio. */
static ssize_t take_plain(void *cookie, const char *bytes, size_t size)
{
    (void)cookie;
    for (const char *end = bytes + size; bytes < end;) {
        const char *newline = memchr(bytes, '\n', (size_t)(end - bytes)), *stop = newline ? newline : end;
        if (stop > bytes)
            add(NULL, STYLE_PLAIN, arena_format(&current->arena, "%.*s", (int)(stop - bytes), bytes));
        if (newline) {
            current->gap = !current->in_paragraph;
            current->in_paragraph = false;
        }
        bytes = newline ? newline + 1 : end;
    }
    return (ssize_t)size;
}

void transcript_begin(struct transcript *transcript)
{
    *transcript = (struct transcript){.real_output = stdout};
    current = transcript;
    FILE *stream = fopencookie(NULL, "w", (cookie_io_functions_t){.write = take_plain});
    if (!stream)
        abort();
    setbuf(stream, NULL);
    stdout = stream;
}

void transcript_end(void)
{
    fclose(stdout);
    stdout = current->real_output;
    current = NULL;
}

void transcript_free(struct transcript *transcript)
{
    free(transcript->passages.items);
    arena_free(&transcript->arena);
}

bool transcript_take(FILE *stream, const char *label, enum style style, const char *text)
{
    if (!current || stream != stdout)
        return false;
    add(label, style, text);
    return true;
}
