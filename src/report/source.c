/* Quotes the user's code. A trace holds only each file's checksum, so a stale or unrelated file is never
 * quoted. */
#include "report/report.h"

#include "lines/source_text.h"
#include "notebook/notebook.h"
#include "trace/cells.h"

#include <string.h>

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

const char *source_line(struct arena *arena, const struct trace_file *process, const struct frame *frame)
{
    const char *checksum = file_note(process, arena_format(arena, "source.%s", frame->file));
    const char *line = checksum && frame->line > 0
                           ? read_text(arena, process, frame->file, strtoul(checksum, NULL, 16))
                           : NULL;
    if (!line)
        return NULL;
    for (int number = 1; number < frame->line; number++)
        if (!(line = strchr(line, '\n')) || !*++line)
            return NULL;
    line += strspn(line, " \t");
    size_t length = strcspn(line, "\r\n");
    if (length <= LONGEST_QUOTE)
        return length ? arena_format(arena, "%.*s", (int)length, line) : NULL;
    for (length = LONGEST_QUOTE; length > 0 && (line[length] & 0xC0) == 0x80;)
        length--;
    return arena_format(arena, "%.*s...", (int)length, line);
}
