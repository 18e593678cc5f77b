/* Writes markup, into which no text from a trace can add any. */
#include "report/page.h"
#include "report/terminal.h"

#include <math.h>

static void put_text(FILE *out, const char *text)
{
    while (*text) {
        int length = printable_length(text);
        if (length == 0)
            fprintf(out, "\\x%02x", (unsigned char)*text);
        else if (strchr("&<>\"'", *text))
            fprintf(out, "&#%d;", *text);
        else
            fwrite(text, 1, (size_t)length, out);
        text += length ? length : 1;
    }
}

/* Knows %s, %d, %zu, %g and %%. */
void page_put(struct page *page, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    for (; *format; format++) {
        if (*format != '%' || *++format == '%') {
            fputc(*format, page->out);
        } else if (*format == 's') {
            put_text(page->out, va_arg(arguments, const char *));
        } else if (*format == 'g') {
            fprintf(page->out, "%.5g", va_arg(arguments, double));
        } else if (*format == 'z') {
            fprintf(page->out, "%zu", va_arg(arguments, size_t));
            format++;
        } else {
            fprintf(page->out, "%d", va_arg(arguments, int));
        }
    }
    va_end(arguments);
}

double page_tick(double length, int most)
{
    double least = length / most, power = pow(10, floor(log10(least)));
    return power * (least <= power ? 1 : least <= 2 * power ? 2 : least <= 5 * power ? 5 : 10);
}

const char *page_power(struct page *page, double exponent)
{
    return arena_format(&page->arena, fabs(exponent) <= 3 ? "%g" : "%.0e", pow(10, exponent));
}
