/* Compares two runs by the digests that `--detail step` took, whatever their order within a step. */
#include "bisect/conclusions.h"
#include "bisect/window.h"
#include "trace/parts.h"
#include "util/hash.h"
#include "util/words.h"

static const char *const part_names[PARTS] = {"the batch",   "the recorded arrays", "the loss",
                                              "the weights", "the buffers",         "the generator"};

struct item {
    const struct event *event;
    enum part part;
    uint64_t content;
};

struct items {
    struct item *items;
    size_t count, capacity;
};

struct tally {
    struct item first;                  /* of those that only one run has */
    unsigned present, differing[SIDES]; /* sets of parts; the second is of the first's step */
    size_t agreeing;                    /* operands */
    int64_t first_steps[PARTS];
    const struct item *incidental[PARTS][SIDES]; /* the latest that only one run has */
    uint32_t earliest;                           /* the position of a lone item in the first's step */
};

static int by_step(const void *left, const void *right)
{
    const struct item *a = left, *b = right;
    if (a->event->step != b->event->step)
        return COMPARE(a->event->step, b->event->step);
    return a->content != b->content ? COMPARE(a->content, b->content) : 0;
}

static unsigned parts_in(const struct run *run)
{
    unsigned parts = 0;
    FOR_EVENTS (event, run)
        FOR_OPERANDS (operand, event)
            parts |= 1U << part_of(event->op, operand->form);
    return parts;
}

static struct items gather(struct finding *finding, const struct run *run, uint32_t end, unsigned parts)
{
    struct items items = {0};
    bool unhashed = false;
    FOR_EVENTS (event, run) {
        FOR_OPERANDS (operand, event) {
            enum part part = part_of(event->op, operand->form);
            /* The order of modules is that of the program's variables. */
            uint64_t index = part == PART_BUFFERS ? 0 : (uint64_t)(operand - event->op->operands);
            uint64_t place = hash_mix(event->process->rank, index);
            place = hash_pointer(hash_pointer(place, event->info->node), operand->form->name);
            unhashed |= !operand_hashed(operand) && !(operand->form->flags & OPERAND_SHAPE_ONLY);
            if (event->step < end && parts >> part & 1)
                LIST_ADD(items, (struct item){event, part, hash_mix(place, operand_content(operand))});
        }
    }
    if (unhashed)
        finding_doubt(finding, "some tensors of the steps of %s could not be hashed", run->trace->path);
    LIST_SORT(items, by_step);
    return items;
}

static bool comes_first(const struct item *a, const struct item *b)
{
    if (a->part != b->part)
        return a->part < b->part;
    if (a->event->position != b->event->position)
        return a->event->position < b->event->position;
    return a->event->side < b->event->side;
}

static void count_lone(struct tally *tally, const struct item *item)
{
    const struct event *first = tally->first.event;
    if (tally->first_steps[item->part] < 0)
        tally->first_steps[item->part] = item->event->step;
    /* An unseeded generator is no divergence while nothing that it draws matters. */
    if (item->part == PART_GENERATOR || (first && first->step != item->event->step))
        return;
    tally->differing[item->event->side] |= 1U << item->part;
    if (!first || item->event->position < tally->earliest)
        tally->earliest = item->event->position;
    if (!first || comes_first(item, &tally->first))
        tally->first = *item;
}

static void count_incidental(struct tally *tally, const struct item *item)
{
    const struct item *other = tally->incidental[item->part][!item->event->side];
    tally->incidental[item->part][item->event->side] = item;
    if (other && other->event->step == item->event->step) {
        count_lone(tally, other);
        count_lone(tally, item);
    }
}

static void merge(const struct items items[SIDES], struct tally *tally)
{
    for (size_t a = 0, b = 0; a < items[SIDE_A].count || b < items[SIDE_B].count;) {
        int order = a == items[SIDE_A].count   ? 1
                    : b == items[SIDE_B].count ? -1
                                               : by_step(&items[SIDE_A].items[a], &items[SIDE_B].items[b]);
        const struct item *item = order > 0 ? &items[SIDE_B].items[b] : &items[SIDE_A].items[a];
        tally->present |= 1U << item->part;
        if (order != 0 && is_incidental(item->event->op))
            count_incidental(tally, item);
        else if (order != 0)
            count_lone(tally, item);
        else
            tally->agreeing += item->part != PART_GENERATOR;
        a += order <= 0;
        b += order >= 0;
    }
}

static const char *name_parts(struct arena *arena, unsigned parts)
{
    const char *text = NULL;
    for (enum part part = 0; part < PART_GENERATOR; part++)
        if (parts >> part & 1)
            text = words_join(arena, text, (parts & ~(1U << PART_GENERATOR)) >> part == 1 ? " and " : ", ",
                              part_names[part]);
    return text;
}

static const char *describe_difference(struct finding *finding, const struct tally *tally, bool lone)
{
    struct arena *arena = &finding->arena;
    uint32_t a = finding->coverage[SIDE_A].steps, b = finding->coverage[SIDE_B].steps,
             step = tally->first.event->step, every = finding->extent.every;
    const char *parts = name_parts(arena, tally->differing[SIDE_A] | tally->differing[SIDE_B]);
    if (a == 0 && b == 0)
        return arena_format(arena,
                            "the runs differ in %s; they have no steps, which an optimizer or a call of "
                            "ndbisect_step would mark",
                            parts);
    if (lone && a != b && step >= (a < b ? a : b))
        return arena_format(arena, "run A makes %u updates and run B %u", a, b);
    if (every > 1)
        return arena_format(
            arena,
            "this is the first digested step to differ, in %s; the runs may have parted from step %u on",
            parts, step - step % every);
    return arena_format(arena, "this step is the first to differ, in %s", parts);
}

static void say_what_next(struct finding *finding, struct origin *origin)
{
    uint32_t every = finding->extent.every, step = origin->at.step;
    enum side side;
    /* Their steps are not numbered as a window's are. */
    if (finding_resumed(finding, &side) || finding->traces[SIDE_A]->whole) {
        origin->fix = "trace both runs again without --detail, as far as this step";
    } else if (finding->coverage[SIDE_A].steps == 0 && finding->coverage[SIDE_B].steps == 0) {
        origin->fix = "`ndbisect explain` reruns them op by op; or trace both again without --detail";
    } else {
        origin->fix = "`ndbisect explain` reruns that step op by op; or trace both runs again with a "
                      "--window around it";
        origin->window = arena_format(&finding->arena, "--window %u-%u --steps %u, without --detail",
                                      step > every ? step - every : 0, step + 1, step + 2);
    }
}

static void add_origin(struct finding *finding, const struct tally *tally, size_t agreeing)
{
    const struct event *event = tally->first.event;
    bool lone = !tally->differing[!event->side];
    int64_t weights = tally->first_steps[PART_WEIGHTS], generator = tally->first_steps[PART_GENERATOR];
    /* Where no weights were digested, it would be said to reach the loss and not them. */
    int64_t loss = tally->present >> PART_WEIGHTS & 1 ? tally->first_steps[PART_LOSS] : -1;
    struct origin origin = {
        .kind = lone ? ORIGIN_STRUCTURE : ORIGIN_ENTERED,
        .at = event_ref(event),
        .in_one_run = lone,
        .agreeing_before = agreeing,
        .distance = NO_DISTANCE,
        .spread = {weights >= 0 ? REACH_WEIGHTS : REACH_RESULT, weights, loss, -1},
        .subject.obstacle = "the traces hold only digests of steps",
    };
    say_what_next(finding, &origin);
    LIST_ADD(origin.evidence, describe_difference(finding, tally, lone));
    if (generator >= 0 && generator <= event->step)
        LIST_ADD(origin.evidence,
                 arena_format(&finding->arena, "the default generator differs from step %u on",
                              (unsigned)generator));
    LIST_ADD(finding->origins, origin);
}

void summaries_compare(struct finding *finding, const struct graph *graph)
{
    if (graph->runs[SIDE_A].ranks != graph->runs[SIDE_B].ranks) {
        finding_doubt(finding, "digests of steps cannot be compared between world sizes: use --detail op");
        return;
    }
    /* A run that was cut off may lack any part of its last step. */
    uint32_t end = graph->incomplete ? finding->finished_steps : UINT32_MAX;
    /* A batch goes unseen in a compiled model, which is no difference from the eager one. */
    unsigned parts = graph->window ? graph->window->parts
                                   : parts_in(&graph->runs[SIDE_A]) & parts_in(&graph->runs[SIDE_B]);
    struct items items[SIDES];
    struct tally tally = {.first_steps = {-1, -1, -1, -1, -1, -1}};
    for (int side = 0; side < SIDES; side++)
        items[side] = gather(finding, &graph->runs[side], end, parts);
    merge(items, &tally);
    uint32_t agreed = tally.first.event ? tally.first.event->step : end;
    FOR_EVENTS (event, &graph->runs[SIDE_A])
        finding->agreeing += event->step < agreed;
    window_count_steps(graph, agreed, tally.first.event != NULL);
    finding->matched = tally.first.event ? graph->runs[SIDE_A].count : finding->agreeing;
    finding->digested = name_parts(&finding->arena, tally.present);
    if (tally.first.event)
        add_origin(finding, &tally, finding->steps > 0 ? finding->agreeing : tally.earliest);
    else if (tally.agreeing == 0)
        finding_doubt(finding, "no batch, loss or weight was found to digest: use --detail op");
    for (int side = 0; side < SIDES; side++)
        free(items[side].items);
}
