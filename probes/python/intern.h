/* One lasting copy of each name and call site, shared by all threads. Takes no lock, and has a fixed
 * capacity. */
#pragma once

#include "trace/op.h"

#include <stdbool.h>
#include <stddef.h>

/* Equal bytes give the same address. NULL if they are new and there is no room. `fresh`, which may be NULL,
 * is set for the one caller that added them. */
const void *intern_bytes(const void *bytes, size_t size, bool *fresh);

const char *intern_text(const char *text);

/* Whether so little room is left that it should be kept for source lines. */
bool intern_scarce(void);

/* Field by field, into a site that was zeroed, because interning compares the padding too. */
static inline void site_add_frame(struct call_site *site, const char *file, const char *function, int line,
                                  bool user)
{
    struct frame *frame = &site->frames[site->frame_count++];
    frame->file = file;
    frame->function = function;
    frame->line = line > 0 ? line : 0;
    frame->user = user;
}

/* The frames of `site` in another layer, interned. Either may be NULL. */
const struct call_site *site_in_layer(const struct call_site *site, const char *layer);
