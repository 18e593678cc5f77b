/* What is printed to standard output, kept as rows and paragraphs so that it can be laid out another way. */
#pragma once

#include "report/terminal.h"
#include "util/memory.h"

struct passage {
    const char *label; /* NULL for a paragraph; "" for a row that continues the one before */
    const char *text;
    enum style style;
    bool after_gap;
};

struct transcript {
    struct arena arena;
    LIST(struct passage) passages;
    bool in_paragraph, gap;
    FILE *real_output;
};

/* Between these two, nothing reaches standard output. */
void transcript_begin(struct transcript *transcript);
void transcript_end(void);
void transcript_free(struct transcript *transcript);

/* For terminal.c: keeps a row, or with a NULL label some running text, if `stream` is being transcribed. */
bool transcript_take(FILE *stream, const char *label, enum style style, const char *text);
