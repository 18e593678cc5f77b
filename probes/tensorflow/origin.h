/* Where in the Python program an op was called or a node was built, and in which phase of training. */
#pragma once

#include "trace/op.h"

#include <stddef.h>

enum {
    SCOPE_SIZE = 512
};

/* All that it points to lasts as long as the process, and may be NULL. */
struct origin {
    const struct call_site *site;
    const char *forward; /* the type of the op whose gradient this is part of */
    enum phase phase;
    int namesakes; /* of a node: those on other devices that the number at the end of its name has counted */
};

/* What the program has said of a variable. */
enum training {
    TRAINING_UNKNOWN,
    TRAINING_ON,
    TRAINING_OFF
};

struct caller {
    enum training new_variable; /* of the one that is being created */
    struct origin origin;
    bool in_dataset;        /* tf.data is tracing one of the program's functions */
    bool seeding;           /* Keras is making a seed for a random op */
    char scope[SCOPE_SIZE]; /* for a gradient, the name scope in which its forward op was called */
};

/* Takes the interpreter's lock, so the thread must hold none of TensorFlow's. */
void caller_here(struct caller *caller);

/* The innermost frame of the user's own code, or NULL. */
static inline const struct frame *site_user_frame(const struct call_site *site)
{
    for (int i = 0; i < site->frame_count; i++)
        if (site->frames[i].user)
            return &site->frames[i];
    return NULL;
}
