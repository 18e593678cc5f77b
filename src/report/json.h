/* What the JSON forms of all commands share. */
#pragma once

#include "trace/trace.h"

#include <jansson.h>

enum {
    JSON_SCHEMA = 1
};

/* null for NULL. Bytes that are not UTF-8 become U+FFFD. */
json_t *json_text(const char *text);
json_t *json_texts(const char *const *texts, size_t count);

/* null for NaN and the infinities. */
json_t *json_finite(double number);

/* {"file", "line"}, or null. */
json_t *json_location(const struct call_site *site);
/* In place of a location, for compiled code without source lines. */
json_t *json_address(const struct call_site *site);
json_t *json_stack(const struct call_site *site);
json_t *json_operand(const struct operand *operand);

/* listing_regions.c */
json_t *json_named_regions(const struct trace *trace);

/* Prints the object on standard output, and releases it. */
void json_print(json_t *object);

json_t *json_child_name(const struct child *child);
json_t *json_children(const struct op_info *info);

/* null for an op on the host. */
json_t *json_stream(const struct stream_place *place);
