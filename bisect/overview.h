/* The whole of a comparison in a table of bounded size: parts of the program by time. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

struct cell {
    size_t agreeing, differing;
    size_t lone;       /* in one run only */
    size_t uncompared; /* not hashed, divided in another way, or differing to no effect */
    double distance;   /* the largest among the differing; 0 if none is known */
};

struct overview_row {
    const char *name; /* a layer; for ops outside every layer, a source line or the op's name */
    const char *last; /* if the row stands for several: the name of the last, or else NULL */
    size_t parts;
    struct cell *cells;
};

struct overview_column {
    struct cell total;
    bool has_losses;
    uint32_t loss_step; /* the last in the column that has them */
    double losses[2];
};

struct overview_mark {
    size_t row, column;
    const struct traced_op *op; /* of an origin, as the comparison found them */
};

enum {
    COURSE_COLUMNS = 200
};

/* Each hides those before it. */
enum course_state {
    COURSE_EMPTY,
    COURSE_AGREES,
    COURSE_UNCOMPARED,
    COURSE_LONE,
    COURSE_DIFFERS,
    COURSE_STATES
};

/* All of two runs that are compared in windows, in one row. */
struct course {
    uint64_t extent, width; /* as in an overview; 0 for whole traces */
    enum course_state states[COURSE_COLUMNS];
};

static inline size_t course_column(const struct course *course, uint64_t time)
{
    return (time < course->extent ? time : course->extent - 1) / course->width;
}

static inline void course_note(struct course *course, uint64_t first, uint64_t end, enum course_state state)
{
    if (!course->width || first >= end)
        return;
    for (size_t i = course_column(course, first); i <= course_column(course, end - 1); i++)
        course->states[i] = state > course->states[i] ? state : course->states[i];
}

struct overview {
    bool by_layer;
    bool by_step;           /* or else by the op's place in its process */
    bool by_round;          /* or by the collectives of MPI before it; see trace/survey.h */
    uint64_t first, extent; /* where it begins and ends, in steps or ops */
    uint64_t width;         /* of a column, in the same */
    size_t row_count, column_count, mark_count;
    struct overview_row *rows;
    struct overview_column *columns;
    struct overview_mark *marks;
    struct course course;
};

static inline void cell_add(struct cell *sum, const struct cell *cell)
{
    sum->agreeing += cell->agreeing;
    sum->differing += cell->differing;
    sum->lone += cell->lone;
    sum->uncompared += cell->uncompared;
    sum->distance = cell->distance > sum->distance ? cell->distance : sum->distance;
}

static inline const char *overview_unit(const struct overview *overview)
{
    return overview->by_step ? "step" : overview->by_round ? "collective" : "op";
}

/* The last step or op of a column. */
static inline uint64_t overview_last_in(const struct overview *overview, size_t column)
{
    uint64_t end = overview->first + (column + 1) * overview->width;
    return (end < overview->extent ? end : overview->extent) - 1;
}
