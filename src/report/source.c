/* Quotes the user's code. A trace holds only each file's checksum, so a stale or unrelated file is never
 * quoted. */
#include "report/report.h"

#include "lines/source_text.h"
#include "notebook/notebook.h"
#include "trace/cells.h"
#include "util/text.h"

#include <unistd.h>

enum {
    LONGEST_QUOTE = 80
};

static const char *read_text(struct arena *arena, const struct trace_file *process, const char *file,
                             unsigned long checksum)
{
    struct source_text source;
    if (file_is_cell(file))
        return cell_text(arena, process, file, checksum);
    return source_text_read(arena, file, &source) && source.checksum == checksum ? source.text : NULL;
}

static const char *checksum_of(struct arena *arena, const struct trace_file *process,
                               const struct frame *frame)
{
    return file_note(process, arena_format(arena, "source.%s", frame->file));
}

/* For Python and for C compilers, a carriage return alone ends a line too. */
static const char *next_line(const char *line)
{
    line += strcspn(line, "\r\n");
    return line + starts_with(line, "\r\n") + (*line != '\0');
}

static const char *quote(struct arena *arena, const char *line)
{
    line += strspn(line, " \t");
    size_t whole = strcspn(line, "\r\n"), length = whole < LONGEST_QUOTE ? whole : LONGEST_QUOTE;
    while (length > 0 && (line[length] & 0xC0) == 0x80)
        length--;
    char *text = arena_format(arena, "%.*s%s", (int)length, line, length < whole ? "..." : "");
    for (char *tab = text; (tab = strchr(tab, '\t'));)
        *tab = ' ';
    return *text ? text : NULL;
}

const char *source_line(struct arena *arena, const struct trace_file *process, const struct frame *frame)
{
    const char *checksum = checksum_of(arena, process, frame);
    const char *line = checksum && frame->line > 0
                           ? read_text(arena, process, frame->file, strtoul(checksum, NULL, 16))
                           : NULL;
    for (int number = 1; line && *line && number < frame->line; number++)
        line = next_line(line);
    return line ? quote(arena, line) : NULL;
}

/* GCC keeps no checksum of a source file, so one of the same name elsewhere could only be guessed at. */
bool source_was_built_elsewhere(struct arena *arena, const struct trace_file *process,
                                const struct frame *frame)
{
    return frame->user && frame->line > 0 && frame->file[0] != '<' && file_note(process, "build.program") &&
           !checksum_of(arena, process, frame) && access(frame->file, F_OK) != 0;
}
