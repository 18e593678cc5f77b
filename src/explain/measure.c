/* Measures an origin from the captures that two traces hold. */
#include "explain/measure.h"

#include "trace/describe.h"
#include "util/words.h"

static bool all_captured(const struct trace *trace, struct piece_list pieces)
{
    for (uint32_t i = 0; i < pieces.count; i++)
        if (!capture_exists(trace, pieces.items[i].process, pieces.items[i].op))
            return false;
    return pieces.count > 0;
}

bool subject_is_captured(const struct finding *finding, const struct subject *subject)
{
    return !subject->obstacle && all_captured(finding->traces[SIDE_A], subject->pieces[SIDE_A]) &&
           all_captured(finding->traces[SIDE_B], subject->pieces[SIDE_B]);
}

static bool read_pieces(struct arena *arena, const struct trace *trace, struct piece_list pieces,
                        struct capture_list *list, struct error *error)
{
    const struct capture **captures = arena_allocate(arena, pieces.count + 1, sizeof(void *));
    for (uint32_t i = 0; i < pieces.count; i++)
        if (!(captures[i] = capture_read(arena, trace, pieces.items[i].process, pieces.items[i].op, error)))
            return false;
    *list = (struct capture_list){captures, pieces.count};
    return true;
}

static bool read_pair(struct arena *arena, const struct finding *finding, const struct subject *subject,
                      struct captured_pair *pair, struct error *error)
{
    *pair = (struct captured_pair){.joining = subject->joining};
    for (int side = 0; side < SIDES; side++) {
        const struct piece *first = subject->pieces[side].items;
        if (!read_pieces(arena, finding->traces[side], subject->pieces[side], &pair->pieces[side], error))
            return false;
        read_pieces(arena, finding->traces[side], subject->peers[side], &pair->peers[side], error);
        pair->captures[side] = pair->pieces[side].items[0];
        pair->operands[side] = &pair->captures[side]->operands[first->operand - first->op->operands];
        pair->dtypes[side] = first->operand->form->dtype;
    }
    return dtype_parts(pair->dtypes[SIDE_A]) == dtype_parts(pair->dtypes[SIDE_B]) ||
           FAIL(error, "the tensor is complex in one run, and real in the other");
}

static const char *describe_tensor(struct arena *arena, const struct captured_pair *pair)
{
    const char *text = describe_shape(
        arena, &(struct form){.dtype = pair->dtypes[SIDE_A], .ndim = pair->ndim, .shape = pair->shape});
    return pair->dtypes[SIDE_A] == pair->dtypes[SIDE_B]
               ? text
               : arena_format(arena, "%s against %s", text, dtype_name(pair->dtypes[SIDE_B]));
}

bool measure_subject(struct arena *arena, const struct finding *finding, const struct origin *origin,
                     struct measurement *measurement, struct captured_pair *pair)
{
    const struct subject *subject = &origin->subject;
    struct error error;
    const char *how = NULL;
    if (!read_pair(arena, finding, subject, pair, &error) ||
        !join_pieces(arena, subject, pair, &how, &error)) {
        *measurement = (struct measurement){arena_format(arena, "%s", error.message)};
        return false;
    }
    const struct operand *operand = pair->operands[SIDE_A]->traced;
    *measurement = (struct measurement){
        .tensor = describe_tensor(arena, pair),
        .name = operand->form->name,
        .of_input = !operand_written(operand),
        .other_op = subject->downstream ? describe_op(arena, pair->captures[SIDE_A]->op) : NULL,
        .how = how,
        .step = origin->at.step,
        .files = {pair->operands[SIDE_A]->file, pair->operands[SIDE_B]->file},
        .nearer = -1,
    };
    compare_elements(arena, pair, measurement);
    if (!measurement->of_input && !subject->downstream && origin->kind == ORIGIN_COMPUTED)
        rounding_judge_library(arena, measurement, pair);
    return true;
}

static const char *describe_lack(struct arena *arena, const struct finding *finding,
                                 const struct subject *subject)
{
    enum side side = all_captured(finding->traces[SIDE_A], subject->pieces[SIDE_A]) ? SIDE_B : SIDE_A;
    return arena_format(arena,
                        "%s holds no capture of this call; `ndbisect explain --plan` gives the commands",
                        finding->traces[side]->path);
}

void measure_finding(struct finding *finding)
{
    if (!captures_exist(finding->traces[SIDE_A]) && !captures_exist(finding->traces[SIDE_B]))
        return;
    for (size_t i = 0; i < finding->origins.count; i++) {
        struct origin *origin = &finding->origins.items[i];
        struct captured_pair pair;
        if (subject_is_captured(finding, &origin->subject))
            measure_subject(&finding->arena, finding, origin, &origin->measurement, &pair);
        else if (i == 0)
            origin->measurement.obstacle = origin->subject.obstacle
                                               ? origin->subject.obstacle
                                               : describe_lack(&finding->arena, finding, &origin->subject);
    }
}
