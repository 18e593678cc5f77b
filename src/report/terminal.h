/* Prints for people. Text from traces and programs goes through here, so that it can never steer the
 * terminal. */
#pragma once

#include <stdbool.h>
#include <stdio.h>

enum style {
    STYLE_PLAIN,
    STYLE_BOLD,
    STYLE_DIM,
    STYLE_GOOD,
    STYLE_BAD,
    STYLE_UNSURE
};

/* Control characters and bytes that are not UTF-8 are shown as escapes. Styles apply only on a terminal, and
 * not under NO_COLOR. */
void print_text(FILE *stream, enum style style, const char *text);

/* An indented row of a two-column table, wrapped at spaces. `label` may be ""; without `text` there is no
 * row. */
void print_row(FILE *stream, const char *label, enum style style, const char *text);

/* Not wrapped: pasted into a shell, half a command would run. */
void print_command_row(FILE *stream, const char *label, const char *command);

/* "ndbisect: ..." on standard error. */
__attribute__((format(printf, 1, 2))) void print_message(const char *format, ...);

/* Copies the last lines of a run's output to standard error. */
void print_log_ending(const char *path);

/* One line on standard error that each call overwrites. It appears only on a terminal, and only once the work
 * has taken a moment. */
__attribute__((format(printf, 1, 2))) void progress_show(const char *format, ...);
void progress_stage(const char *stage);
void progress_clear(void);

/* The length of the UTF-8 character that starts `text`; 0 if it is malformed. */
int utf8_length(const char *text);

/* The same, but 0 for a control character too. */
int printable_length(const char *text);
