#include "report/terminal.h"

#include "report/transcript.h"

#include <signal.h>
#include <stdarg.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <time.h>
#include <unistd.h>

enum {
    ENDING_BYTES = 4096,
    ENDING_LINES = 12,
    LABEL_WIDTH = 9,
    INDENT = 2,
    WIDEST = 120,
    NARROWEST = 40,
    PROGRESS_DELAY_MS = 500,
    PROGRESS_PERIOD_MS = 100
};

int utf8_length(const char *text)
{
    static const unsigned smallest[] = {0, 0, 0x80, 0x800, 0x10000};
    const unsigned char *bytes = (const unsigned char *)text;
    if (bytes[0] < 0x80)
        return 1;
    int length = bytes[0] >= 0xF8   ? 0
                 : bytes[0] >= 0xF0 ? 4
                 : bytes[0] >= 0xE0 ? 3
                 : bytes[0] >= 0xC0 ? 2
                                    : 0;
    unsigned code = bytes[0] & 0x7FU >> length;
    for (int i = 1; i < length; i++) {
        if ((bytes[i] & 0xC0) != 0x80)
            return 0;
        code = code << 6 | (bytes[i] & 0x3F);
    }
    bool surrogate = code >= 0xD800 && code < 0xE000;
    return code < smallest[length] || surrogate || code > 0x10FFFF ? 0 : length;
}

/* U+202A to U+202E and U+2066 to U+2069, which make a command read otherwise than it runs. */
static bool reorders(const unsigned char *bytes)
{
    return bytes[0] == 0xE2 && ((bytes[1] == 0x80 && bytes[2] >= 0xAA && bytes[2] <= 0xAE) ||
                                (bytes[1] == 0x81 && bytes[2] >= 0xA6 && bytes[2] <= 0xA9));
}

int printable_length(const char *text)
{
    const unsigned char *bytes = (const unsigned char *)text;
    bool control = bytes[0] < ' ' || bytes[0] == 0x7F || (bytes[0] == 0xC2 && bytes[1] < 0xA0);
    return control || reorders(bytes) ? 0 : utf8_length(text);
}

static bool capable_terminal(FILE *stream)
{
    const char *terminal = getenv("TERM");
    return isatty(fileno(stream)) && !(terminal && strcmp(terminal, "dumb") == 0);
}

static bool wants_colour(FILE *stream)
{
    const char *no_colour = getenv("NO_COLOR");
    return !(no_colour && *no_colour) && capable_terminal(stream);
}

static void print_part(FILE *stream, enum style style, const char *text, size_t size)
{
    static const char *const codes[] = {[STYLE_BOLD] = "1",
                                        [STYLE_DIM] = "2",
                                        [STYLE_GOOD] = "1;32",
                                        [STYLE_BAD] = "1;31",
                                        [STYLE_UNSURE] = "1;33"};
    bool styled = style != STYLE_PLAIN && wants_colour(stream);
    if (styled)
        fprintf(stream, "\033[%sm", codes[style]);
    for (const char *end = text + size; text < end;) {
        int length = printable_length(text);
        if (length == 0)
            fprintf(stream, "\\x%02x", (unsigned char)*text++);
        else
            text += fwrite(text, 1, (size_t)length, stream) ? length : end - text;
    }
    if (styled)
        fputs("\033[0m", stream);
}

void print_text(FILE *stream, enum style style, const char *text)
{
    if (!transcript_take(stream, NULL, style, text))
        print_part(stream, style, text, strlen(text));
}

static size_t line_width(FILE *stream)
{
    struct winsize size;
    if (ioctl(fileno(stream), TIOCGWINSZ, &size) != 0 || size.ws_col < NARROWEST || size.ws_col > WIDEST)
        return WIDEST;
    return size.ws_col;
}

/* How much of `text` goes on a line; a word longer than the line is never broken. */
static size_t first_line(const char *text, size_t width)
{
    if (strnlen(text, width + 1) <= width)
        return strlen(text);
    const char *space = memrchr(text, ' ', width + 1);
    return space && space > text ? (size_t)(space - text) : 1 + strcspn(text + 1, " ");
}

static void print_lines(FILE *stream, const char *label, enum style style, const char *text, bool wraps)
{
    if (transcript_take(stream, label, style, text))
        return;
    size_t width = line_width(stream) - INDENT - LABEL_WIDTH;
    do {
        int padding = LABEL_WIDTH - (int)strlen(label);
        size_t size = wraps ? first_line(text, width) : strlen(text);
        fprintf(stream, "%*s", INDENT, "");
        print_text(stream, *label ? STYLE_DIM : STYLE_PLAIN, label);
        fprintf(stream, "%*s", padding > 0 ? padding : 1, "");
        print_part(stream, style, text, size);
        fputc('\n', stream);
        text += size + strspn(text + size, " ");
        label = "";
    } while (*text);
}

void print_row(FILE *stream, const char *label, enum style style, const char *text)
{
    if (text)
        print_lines(stream, label, style, text, true);
}

void print_command_row(FILE *stream, const char *label, const char *command)
{
    print_lines(stream, label, STYLE_PLAIN, command, false);
}

void print_message(const char *format, ...)
{
    char message[4096];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(message, sizeof message, format, arguments);
    va_end(arguments);
    /* A message that nobody reads, or that passes a limit on the file's size, must not change how we exit. */
    struct sigaction ignore = {.sa_handler = SIG_IGN}, on_pipe, on_size;
    sigaction(SIGPIPE, &ignore, &on_pipe);
    sigaction(SIGXFSZ, &ignore, &on_size);
    progress_clear();
    fputs("ndbisect: ", stderr);
    print_text(stderr, STYLE_PLAIN, message);
    fputc('\n', stderr);
    sigaction(SIGXFSZ, &on_size, NULL);
    sigaction(SIGPIPE, &on_pipe, NULL);
}

void print_log_ending(const char *path)
{
    char text[ENDING_BYTES + 1], *lines[ENDING_LINES], *rest;
    FILE *log = fopen(path, "re");
    if (!log)
        return;
    fseek(log, -ENDING_BYTES, SEEK_END);
    text[fread(text, 1, ENDING_BYTES, log)] = '\0';
    fclose(log);
    size_t count = 0;
    for (char *line = strtok_r(text, "\r\n", &rest); line; line = strtok_r(NULL, "\r\n", &rest))
        lines[count++ % ENDING_LINES] = line;
    for (size_t i = count > ENDING_LINES ? count - ENDING_LINES : 0; i < count; i++) {
        fputs("  | ", stderr);
        print_text(stderr, STYLE_PLAIN, lines[i % ENDING_LINES]);
        fputc('\n', stderr);
    }
}

static long long progress_due;
static bool progress_visible;

void progress_show(const char *format, ...)
{
    struct timespec clock;
    clock_gettime(CLOCK_MONOTONIC, &clock);
    long long now = clock.tv_sec * 1000LL + clock.tv_nsec / 1000000;
    if (!progress_due)
        progress_due = now + PROGRESS_DELAY_MS;
    if (now < progress_due)
        return;
    progress_due = now + PROGRESS_PERIOD_MS;
    if (!capable_terminal(stderr))
        return;

    char line[WIDEST];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(line, line_width(stderr), format, arguments);
    va_end(arguments);
    fputc('\r', stderr);
    print_text(stderr, STYLE_DIM, line);
    fputs("\033[K", stderr);
    progress_visible = true;
}

void progress_stage(const char *stage)
{
    progress_show("%s", stage);
}

void progress_clear(void)
{
    if (progress_visible)
        fputs("\r\033[K", stderr);
    progress_visible = false;
}
