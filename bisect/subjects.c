/* Picks the tensor to compare element by element, if an origin is to be captured. */
#include "bisect/conclusions.h"
#include "bisect/messages.h"

static bool is_comparable(const struct aspect *aspect)
{
    const struct operand *a = aspect->operands[SIDE_A], *b = aspect->operands[SIDE_B];
    return a && b && a->form->role == ROLE_TENSOR && b->form->role == ROLE_TENSOR && operand_hashed(a) &&
           operand_hashed(b) && aspect->relation != RELATION_EQUAL && aspect->relation != RELATION_UNKNOWN;
}

static bool belongs_to(const struct node *node, const struct aspect *aspect)
{
    for (int side = 0; side < SIDES; side++) {
        const struct event *event = node_event(node, side);
        uintptr_t operand = (uintptr_t)aspect->operands[side];
        if (!event || operand < (uintptr_t)event->op->operands ||
            operand >= (uintptr_t)(event->op->operands + event->op->operand_count))
            return false;
    }
    return true;
}

static bool shows_difference(const struct node *node, const struct aspect *aspect)
{
    return is_comparable(aspect) && belongs_to(node, aspect);
}

static struct piece_list list_pieces(struct arena *arena, const struct node *node, enum side side,
                                     const struct operand *operand)
{
    struct piece *pieces = arena_allocate(arena, node->piece_count[side], sizeof *pieces);
    for (uint32_t i = 0; i < node->piece_count[side]; i++)
        pieces[i] = (struct piece){node->pieces[side][i]->process, node->pieces[side][i]->op,
                                   piece_operand(node, side, i, operand)};
    return (struct piece_list){pieces, node->piece_count[side]};
}

static struct piece_list list_peers(struct arena *arena, const struct event *event)
{
    uint32_t count = 0;
    FOR_GIVERS (giver, event)
        count++;
    struct piece *peers = arena_allocate(arena, count + 1, sizeof *peers), *end = peers;
    FOR_GIVERS (giver, event)
        *end++ = (struct piece){giver->process, giver->op};
    return (struct piece_list){peers, count};
}

static void choose_joining(struct subject *subject, const struct aspect *aspect)
{
    const struct form *first = aspect->operands[SIDE_A]->form;
    bool one_count = true, one_row = true, copies = true, hashed = true;
    for (int side = 0; side < SIDES; side++) {
        for (uint32_t i = 0; i < subject->pieces[side].count; i++) {
            const struct operand *operand = subject->pieces[side].items[i].operand;
            one_count &= operand->form->count == first->count;
            one_row &= forms_share_row(operand->form, first);
            hashed &= operand_hashed(operand) && operand->form->dtype == aspect->operands[side]->form->dtype;
            copies &= digest_equal(operand->digest, aspect->operands[side]->digest);
        }
    }
    if (hashed && aspect->relation == RELATION_PARTIAL && one_count)
        subject->joining = JOIN_SUM;
    else if (hashed && one_count && !aspect->sharded && (copies || first->flags & OPERAND_WEIGHT))
        subject->pieces[SIDE_A].count = subject->pieces[SIDE_B].count = 1;
    else if (hashed && one_row)
        subject->joining = JOIN_ROWS;
    else
        subject->obstacle = "the tensors have different shapes, and not only in their number of rows";
}

static struct subject make_subject(struct arena *arena, const struct node *node, const struct aspect *aspect)
{
    struct subject subject = {0};
    for (int side = 0; side < SIDES; side++) {
        const struct event *event = node_event(node, side);
        subject.pieces[side] = list_pieces(arena, node, side, aspect->operands[side]);
        subject.batches[side] = node->batches[side];
        if (event->message && event->message->reduces && operand_written(aspect->operands[side]))
            subject.peers[side] = list_peers(arena, event);
        if (event_on_gpu(event) && aspect->operands[side]->form->count > 0)
            return (struct subject){"the op runs on a GPU, whose tensors are not captured"};
    }
    choose_joining(&subject, aspect);
    return subject;
}

void conclude_subject(struct arena *arena, struct graph *graph, const struct claim *claim,
                      struct origin *origin)
{
    struct node *node = claim->node;
    const struct aspect *aspect = shows_difference(node, &claim->aspect)  ? &claim->aspect
                                  : shows_difference(node, &node->output) ? &node->output
                                                                          : NULL;
    origin->subject = (struct subject){"no tensor that both runs have shows the difference"};
    if (aspect) {
        origin->subject = make_subject(arena, node, aspect);
        /* A cause may have moved the blame, as to the parallel region before a call. */
        origin->subject.downstream =
            node_event(node, origin->at.side)->info->name != origin->at.op->info->name ||
            node_event(node, claim->at->side)->info != claim->at->info;
        return;
    }
    struct descendants descendants = mark_descendants(graph, node, claim->at->step + 1);
    for (size_t i = 1; i < descendants.count && origin->subject.obstacle; i++) {
        const struct node *later = descendants.items[i];
        if (shows_difference(later, &later->input)) {
            origin->subject = make_subject(arena, later, &later->input);
            origin->subject.downstream = true;
            break;
        }
    }
    unmark_descendants(&descendants);
}
