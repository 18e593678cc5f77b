/* Sorts every op into a cell of the overview. A part is a layer or a source line; where there are too many,
 * layers are taken together with their parents, and then neighbours share a row. */
#include "bisect/conclusions.h"
#include "bisect/window.h"
#include "trace/describe.h"
#include "util/hash.h"

#include <math.h>

enum {
    MOST_ROWS = 40,
    FEWEST_ROWS = 10, /* that joining layers to their parents may leave */
    MOST_COLUMNS = 100,
    DEEPEST = 12
};

struct part {
    const char *name;
    bool is_layer;
    bool alone;        /* it holds the first origin, and so shares no row */
    struct part *head; /* the first that has the same name down to the chosen depth */
    size_t row;
};

struct mapping {
    struct finding *finding;
    struct graph *graph;
    struct overview *overview;
    struct map by_info, by_name;
    LIST(struct part *) parts; /* in order of first use */
};

static bool has_layers(const struct run *run)
{
    const char *first = NULL;
    FOR_EVENTS (event, run) {
        const char *layer = event->info->site->layer;
        if (first && layer && layer != first)
            return true;
        first = first ? first : layer;
    }
    return false;
}

/* A helper process counts no steps, so its ops have no place among them. */
static bool is_shown(const struct mapping *mapping, const struct event *event)
{
    const struct window *window = mapping->graph->window;
    if (window && window_position(window, event) < window->unbroken[event->side])
        return false;
    return !event_passive(event) && (event->side == SIDE_A || !event_aligned(event)) &&
           !(mapping->overview->by_step && event->background && !process_trains(event->process));
}

static struct part *part_of(struct mapping *mapping, const struct op_info *info)
{
    struct arena *arena = mapping->graph->arena;
    void **known = map_slot(&mapping->by_info, hash_pointer(0, info));
    if (*known)
        return *known;
    const char *layer = mapping->overview->by_layer ? info->site->layer : NULL;
    const char *name = layer ? layer : describe_location(arena, info->site);
    name = name ? name : info->name;
    if (!layer && info->phase == PHASE_OPTIMIZER)
        name = "the optimizer";
    void **named = map_slot(&mapping->by_name, hash_text(layer != NULL, name));
    if (!*named) {
        *named = arena_copy(arena, &(struct part){name, layer != NULL}, sizeof(struct part));
        LIST_ADD(mapping->parts, *named);
    }
    return *known = *named;
}

static uint64_t time_of(const struct mapping *mapping, const struct event *event)
{
    const struct window *window = mapping->graph->window;
    if (window && !sectioning_has_steps(window->sectioning))
        return window_position(window, event) - window->unbroken[event->side] + window->unbroken[SIDE_A];
    return mapping->overview->by_step ? event->step : event->position;
}

static void find_parts(struct mapping *mapping)
{
    struct overview *overview = mapping->overview;
    for (int side = 0; side < SIDES; side++) {
        FOR_EVENTS (event, &mapping->graph->runs[side]) {
            if (!is_shown(mapping, event))
                continue;
            part_of(mapping, event->info);
            if (time_of(mapping, event) >= overview->extent)
                overview->extent = time_of(mapping, event) + 1;
        }
    }
    for (size_t i = 0; i < mapping->finding->origins.count; i++)
        part_of(mapping, mapping->finding->origins.items[i].at.op->info)->alone |= i == 0;
}

static int name_length(const struct part *part, int depth)
{
    const char *end = part->name;
    if (!part->is_layer || part->alone || depth > DEEPEST)
        return (int)strlen(end);
    for (int i = 0; i < depth && *end; i++)
        end += 1 + strcspn(end + 1, "./");
    return (int)(end - part->name);
}

/* Returns how many heads that leaves. */
static size_t join_parts(struct mapping *mapping, int depth)
{
    struct map heads = {0};
    size_t count = 0;
    for (size_t i = 0; i < mapping->parts.count; i++) {
        struct part *part = mapping->parts.items[i];
        uint64_t kind = 2U * part->alone + part->is_layer;
        void **head = map_slot(&heads, hash_bytes(kind, part->name, (size_t)name_length(part, depth)));
        count += !*head;
        part->head = *head = *head ? *head : part;
    }
    map_free(&heads);
    return count;
}

static void make_rows(struct mapping *mapping)
{
    struct overview *overview = mapping->overview;
    struct arena *arena = &mapping->finding->arena;
    int depth = DEEPEST + 1;
    while (depth > 1 && join_parts(mapping, depth) > MOST_ROWS &&
           join_parts(mapping, depth - 1) >= FEWEST_ROWS)
        depth--;
    size_t each = (join_parts(mapping, depth) + MOST_ROWS - 1) / MOST_ROWS;

    /* The origin's row is one more, and cuts another in two. */
    overview->rows = arena_allocate(arena, MOST_ROWS + 2, sizeof *overview->rows);
    struct overview_row *open = NULL;
    for (size_t i = 0; i < mapping->parts.count; i++) {
        struct part *part = mapping->parts.items[i];
        if (part->head != part)
            continue;
        const char *name = arena_format(arena, "%.*s", name_length(part, depth), part->name);
        if (open && !part->alone && open->parts < each) {
            open->last = name;
        } else {
            open = &overview->rows[overview->row_count++];
            open->name = name;
            open->cells = arena_allocate(arena, overview->column_count, sizeof *open->cells);
        }
        open->parts++;
        part->row = overview->row_count - 1;
        open = part->alone ? NULL : open;
    }
}

static struct cell judge(struct mapping *mapping, struct event *event)
{
    if (!event_aligned(event))
        return (struct cell){.lone = 1};
    const struct node *node = graph_node_of(mapping->graph, event);
    const struct aspect *aspect = !node ? NULL
                                  : event->info->kind != OP_EXPORT && aspect_operand(&node->output)
                                      ? &node->output
                                      : &node->input;
    if (aspect && aspect->relation == RELATION_DIFFERENT && mapping->finding->origins.count > 0)
        return (struct cell){.differing = 1, .distance = fmax(aspect->distance, 0)};
    bool equal = (!aspect || aspect->relation == RELATION_EQUAL) && !op_uncovered(event->op);
    return (struct cell){.agreeing = equal, .uncompared = !equal};
}

static bool loss_of(const struct event *event, double *loss)
{
    FOR_OPERANDS (operand, event)
        if (operand->form->flags & OPERAND_LOSS && operand_value(operand, loss))
            return true;
    return false;
}

static void note_losses(struct overview_column *column, const struct event *event)
{
    double a, b;
    if (event->partner && (!column->has_losses || event->step > column->loss_step) && loss_of(event, &a) &&
        loss_of(event->partner, &b))
        *column = (struct overview_column){column->total, true, event->step, {a, b}};
}

static void mark_origins(struct mapping *mapping)
{
    struct overview *overview = mapping->overview;
    struct finding *finding = mapping->finding;
    overview->marks = arena_allocate(&finding->arena, finding->origins.count, sizeof *overview->marks);
    for (size_t i = 0; i < finding->origins.count; i++) {
        const struct op_ref *at = &finding->origins.items[i].at;
        uint64_t time = at->step;
        if (!overview->by_step)
            FOR_EVENTS (event, &mapping->graph->runs[at->side])
                time = event->op == at->op ? time_of(mapping, event) : time;
        if (overview->first <= time && time < overview->extent)
            overview->marks[overview->mark_count++] =
                (struct overview_mark){part_of(mapping, at->op->info)->head->row,
                                       (time - overview->first) / overview->width, at->op};
    }
}

static void note_course(const struct mapping *mapping, const struct event *event, const struct cell *cell)
{
    const struct window *window = mapping->graph->window;
    if (window && window_has_in_core(window, event))
        course_note(window->course, time_of(mapping, event), time_of(mapping, event) + 1,
                    cell->differing    ? COURSE_DIFFERS
                    : cell->lone       ? COURSE_LONE
                    : cell->uncompared ? COURSE_UNCOMPARED
                                       : COURSE_AGREES);
}

static void fill_cells(struct mapping *mapping)
{
    struct overview *overview = mapping->overview;
    for (int side = 0; side < SIDES; side++) {
        FOR_EVENTS (event, &mapping->graph->runs[side]) {
            if (!is_shown(mapping, event))
                continue;
            size_t column = (time_of(mapping, event) - overview->first) / overview->width;
            const struct cell cell = judge(mapping, event);
            cell_add(&overview->rows[part_of(mapping, event->info)->head->row].cells[column], &cell);
            cell_add(&overview->columns[column].total, &cell);
            note_course(mapping, event, &cell);
            if (overview->by_step)
                note_losses(&overview->columns[column], event);
        }
    }
}

void conclude_overview(struct finding *finding, struct graph *graph)
{
    struct overview *overview = &finding->overview;
    struct mapping mapping = {finding, graph, overview};
    overview->by_layer = has_layers(&graph->runs[SIDE_A]);
    overview->by_step = graph->runs[SIDE_A].steps > 1 || graph->runs[SIDE_B].steps > 1;
    if (graph->window && (overview->by_step || !sectioning_has_steps(graph->window->sectioning)))
        overview->first = graph->window->unbroken[SIDE_A];
    overview->by_round = graph->window && graph->window->sectioning->by_round;
    find_parts(&mapping);
    if (overview->extent > overview->first) {
        uint64_t length = overview->extent - overview->first;
        overview->width = (length + MOST_COLUMNS - 1) / MOST_COLUMNS;
        overview->column_count = (length + overview->width - 1) / overview->width;
        overview->columns =
            arena_allocate(&finding->arena, overview->column_count, sizeof *overview->columns);
        make_rows(&mapping);
        fill_cells(&mapping);
        mark_origins(&mapping);
    }
    map_free(&mapping.by_info);
    map_free(&mapping.by_name);
    free(mapping.parts.items);
}
