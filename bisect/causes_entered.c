/* Rules for a differing value that no recorded op explains, and for runs that do different work. */
#include "bisect/inquiry.h"
#include "trace/describe.h"

#include <inttypes.h>
#include <string.h>

static const struct event *any_writer(const struct claim *claim)
{
    return claim->writers[claim->writers[SIDE_A] ? SIDE_A : SIDE_B];
}

/* The first reader may see the tensor transposed or in part; a later one may see it as it was written. */
static bool changed_in(const struct inquiry *inquiry, enum side side)
{
    const struct run *run = &inquiry->graph->runs[side];
    const struct event *reader = inquiry->events[side];
    for (const struct event *event = reader;
         event < run->events + run->count && event->step <= reader->step + 1; event++)
        FOR_OPERANDS (operand, event)
            if (operand->storage == inquiry->operands[side]->storage && seen_to_change(event, operand) &&
                event_use(event, operand)->sources->event == inquiry->claim->writers[side])
                return true;
    return false;
}

bool rule_corruption(struct inquiry *inquiry)
{
    const struct claim *claim = inquiry->claim;
    if (claim->clue != CLUE_CORRUPTED && claim->clue != CLUE_REWRITTEN)
        return false;
    bool in_a = changed_in(inquiry, SIDE_A), in_b = changed_in(inquiry, SIDE_B);
    if (claim->clue == CLUE_REWRITTEN && in_a == in_b)
        return false;
    const struct event *writer = claim->writers[in_b];
    add_evidence(inquiry,
                 "in %s, the tensor changed in memory after %s wrote it in step %u, and no op did that",
                 in_a == in_b ? "one run"
                 : in_a       ? "run A"
                              : "run B",
                 name_event(inquiry, writer), writer->step);
    return decide(
        inquiry, CAUSE_CORRUPTION,
        "run it again: if this recurs, code outside the framework (a NumPy view, an extension) writes to the "
        "tensor's memory; if not, test the hardware");
}

bool rule_uninitialized(struct inquiry *inquiry)
{
    if (inquiry->claim->clue != CLUE_UNWRITTEN)
        return false;
    add_evidence(inquiry, "the op reads elements that nothing has written since %s allocated them",
                 name_event(inquiry, any_writer(inquiry->claim)));
    return decide_remedy(inquiry, CAUSE_UNINITIALIZED, REMEDY_INITIALIZE);
}

/* Whether the run's step began with work that the other run's lacks, as when a model is built and loaded. */
static bool restarts(const struct inquiry *inquiry, enum side side)
{
    const struct event *reader = inquiry->events[side];
    if (!reader || reader->step == 0)
        return false;
    if (reader->step != reader->op->step)
        return true;
    for (const struct event *event = reader - reader->position; event < reader; event++) {
        if (event->step + 1 < reader->step || event_aligned(event) || event->info->phase == PHASE_OPTIMIZER)
            continue;
        FOR_OPERANDS (operand, event)
            if (operand_written(operand) && operand->form->flags & OPERAND_WEIGHT)
                return true;
    }
    return false;
}

bool rule_generator(struct inquiry *inquiry)
{
    const struct claim *claim = inquiry->claim;
    if (claim->clue != CLUE_SEED && claim->clue != CLUE_RESEEDED && claim->clue != CLUE_EXTRA_DRAW)
        return false;
    for (int side = 0; side < SIDES; side++) {
        if (restarts(inquiry, side) && !restarts(inquiry, !side)) {
            add_evidence(inquiry,
                         "run %s loads its weights anew before this op, as on resuming, but its generator "
                         "does not go on from where it was",
                         side_name(side));
            return decide_remedy(inquiry, CAUSE_RNG, REMEDY_SAVE_GENERATOR);
        }
    }
    if (claim->clue == CLUE_EXTRA_DRAW) {
        add_evidence(inquiry, "only run %s makes this draw, and %s then finds the same generator further on",
                     side_name(claim->at->side), name_event(inquiry, inquiry->events[SIDE_A]));
        return decide_remedy(inquiry, CAUSE_RNG, REMEDY_OWN_GENERATOR);
    }
    if (claim->clue == CLUE_SEED) {
        add_evidence(inquiry, "the generator's seed is %" PRIu64 " in A and %" PRIu64 " in B",
                     inquiry->operands[SIDE_A]->digest.high, inquiry->operands[SIDE_B]->digest.high);
        return decide_remedy(inquiry, CAUSE_RNG, REMEDY_SEED);
    }
    add_evidence(
        inquiry,
        "the generator has the same seed in both runs, but has been drawn from or reset differently");
    bool reset = claim->at->step > 0 && !claim->writers[SIDE_A] != !claim->writers[SIDE_B];
    return decide_remedy(inquiry, CAUSE_RNG, reset ? REMEDY_SAVE_GENERATOR : REMEDY_OWN_GENERATOR);
}

/* One run reads what an earlier step left, and the other something that it has just made. */
bool rule_state(struct inquiry *inquiry)
{
    const struct claim *claim = inquiry->claim;
    if (node_is_lone(claim->node))
        return false;
    for (int side = 0; side < SIDES; side++) {
        const struct event *reader = inquiry->events[side], *kept = claim->writers[!side],
                           *fresh = claim->writers[side];
        bool carried_over = kept && !event_passive(kept) && kept->step < reader->step;
        bool in_optimizer = reader->info->phase == PHASE_OPTIMIZER;
        bool made_anew = fresh && !event_passive(fresh)
                             ? fresh->step == reader->step && op_has_fact(fresh->info, FACT_FILLS)
                             : in_optimizer;
        if (carried_over && (made_anew || restarts(inquiry, side)))
            add_evidence(inquiry, "run %s reads what %s left in step %u; run %s starts this tensor afresh",
                         side_name(!side), name_event(inquiry, kept), kept->step, side_name(side));
        else if (in_optimizer && restarts(inquiry, side) && !restarts(inquiry, !side))
            add_evidence(inquiry,
                         "run %s loads its weights anew before this op, as on resuming, and its optimizer "
                         "then differs",
                         side_name(side));
        else
            continue;
        return decide_remedy(inquiry, CAUSE_STATE, in_optimizer ? REMEDY_SAVE_OPTIMIZER : REMEDY_SAVE_STATE);
    }
    return false;
}

static bool is_fused(const struct event *event)
{
    return event && op_has_fact(event->info, FACT_FUSED);
}

static bool same_line(const struct event *a, const struct event *b)
{
    const struct frame *left = site_location(a->info->site), *right = site_location(b->info->site);
    return left && right && left->file == right->file && left->line == right->line &&
           left->offset == right->offset;
}

static void note_extra_work(struct inquiry *inquiry)
{
    const struct event *extra = inquiry->claim->at, *reader = inquiry->events[extra->side];
    if (event_aligned(extra))
        add_evidence(inquiry, "the op's input was made by other ops in each run");
    else if (reader && reader != extra)
        add_evidence(inquiry, "only run %s has this op, and that changes what %s reads",
                     side_name(extra->side), name_event(inquiry, reader));
    else
        add_evidence(inquiry, "only run %s has this op", side_name(extra->side));
    FOR_OPERANDS (operand, extra)
        FOR_SOURCES (source, event_use(extra, operand))
            if (extra->info->phase == PHASE_BACKWARD && source->event->info->phase == PHASE_BACKWARD &&
                source->event->step < extra->step)
                add_evidence(inquiry, "it reads a gradient of step %u, which was not zeroed",
                             source->event->step);
}

bool rule_other_work(struct inquiry *inquiry)
{
    const struct claim *claim = inquiry->claim;
    const struct event *a = claim->writers[SIDE_A], *b = claim->writers[SIDE_B];
    const struct run *runs = inquiry->graph->runs;
    if (claim->clue != CLUE_OTHER_WORK && claim->clue != CLUE_OTHER_END)
        return false;
    if (claim->clue == CLUE_OTHER_END && runs[SIDE_A].steps != runs[SIDE_B].steps)
        add_evidence(inquiry, "run A makes %u updates and run B %u", runs[SIDE_A].steps, runs[SIDE_B].steps);
    else if (a && b && a->agrees && b->agrees && event_identity(a) == event_identity(b))
        add_evidence(inquiry,
                     "both runs compute the same values with %s, but this op takes them in another order",
                     name_event(inquiry, a));
    else if (a && b && event_aligned(a) == event_aligned(b))
        add_evidence(inquiry, "run A makes the value with %s, and run B with %s", name_event(inquiry, a),
                     name_event(inquiry, b));
    else
        note_extra_work(inquiry);

    if (event_draws(claim->at) && !event_aligned(claim->at) && claim->at->info->site->layer &&
        claim->clue == CLUE_OTHER_WORK && !inquiry->graph->sources_differ)
        return decide(inquiry, CAUSE_RNG,
                      "make both runs draw the same numbers here: see that the model is in the same mode "
                      "(train or eval), and that a recomputation restores the generator");
    if (claim->at->info->kind == OP_COLLECTIVE || (a && a->info->kind == OP_COLLECTIVE) ||
        (b && b->info->kind == OP_COLLECTIVE))
        return decide(inquiry, CAUSE_REDUCTION_ORDER,
                      "use the same collectives, with the same bucket sizes, in both runs");
    if (is_fused(a) != is_fused(b) && claim->at->info->phase == PHASE_OPTIMIZER)
        return decide_remedy(inquiry, CAUSE_ALGORITHM_CHOICE, REMEDY_OPTIMIZER_KERNEL);
    if (blame_setting(inquiry, CAUSE_CODE_CHANGE) || blame_setting(inquiry, CAUSE_ALGORITHM_CHOICE))
        return true;
    /* One call of the user's, for which the library chose other ops. */
    bool in_library = a && b && !event_aligned(a) && !event_aligned(b) && a->info->name != b->info->name &&
                      same_line(a, b) && event_in_library(a);
    if (in_library || op_has_fact(claim->at->info, FACT_OPAQUE))
        return decide_remedy(inquiry, CAUSE_ALGORITHM_CHOICE, REMEDY_KERNEL);
    return blame_commit(inquiry) ||
           decide(inquiry, CAUSE_OP_ORDER,
                  note_commands(inquiry)
                      ? "see what the differing options make the program do at this line"
                      : "see what decides the path or the order here: an unseeded random number "
                        "(random.seed), a set (sorted(), or PYTHONHASHSEED=0), a clock, or threads");
}

bool rule_batch(struct inquiry *inquiry)
{
    const struct aspect *claimed = &inquiry->claim->aspect;
    if (claimed->repeated) {
        add_evidence(inquiry, "in one run, every rank or piece of the batch is given the same rows");
        return decide(inquiry, CAUSE_INPUT_DATA,
                      "give each rank its own share of the data, as a DistributedSampler does");
    }
    if (claimed->rows[SIDE_A] != claimed->rows[SIDE_B]) {
        add_evidence(inquiry, "all pieces together, the batch has %" PRIu64 " rows in A and %" PRIu64 " in B",
                     claimed->rows[SIDE_A], claimed->rows[SIDE_B]);
        return decide(inquiry, CAUSE_BATCH_SHAPE,
                      "give both runs the same global batch: divide the batch size by the number of ranks, "
                      "and see that the last batch is not padded or dropped differently");
    }
    const struct event *writer = any_writer(inquiry->claim);
    if (inquiry->claim->clue == CLUE_FOREIGN && claimed->sharded && writer && writer->group) {
        add_evidence(inquiry,
                     "the difference first shows here, and begins at %s or before, where the pieces of the "
                     "batch cannot be compared",
                     name_event(inquiry, writer));
        return decide(inquiry, inquiry->graph->merged ? CAUSE_WORLD_SIZE : CAUSE_BATCH_SHAPE,
                      "look there for an op whose result for a sample depends on the rest of its batch");
    }
    /* A batch may be stacked from as many operands as it has rows. */
    const struct aspect *aspect = inquiry->operands[SIDE_A] && inquiry->operands[SIDE_B]
                                      ? &inquiry->claim->aspect
                                      : &inquiry->claim->node->output;
    const struct operand *a = aspect->operands[SIDE_A], *b = aspect->operands[SIDE_B];
    if (!a || !b || a->form->role != ROLE_TENSOR || a->form->ndim < 2 || a->form->ndim != b->form->ndim ||
        a->form->flags & OPERAND_WEIGHT || a->form->shape[0] == b->form->shape[0] || aspect->sharded ||
        memcmp(a->form->shape + 1, b->form->shape + 1,
               (size_t)(a->form->ndim - 1) * sizeof *a->form->shape) != 0)
        return false;
    add_evidence(inquiry, "the batch has %" PRId64 " rows in A and %" PRId64 " in B", a->form->shape[0],
                 b->form->shape[0]);
    return decide(inquiry, CAUSE_BATCH_SHAPE,
                  "use the same batch size, over all ranks together, in both runs");
}

static const char *seed_everything(struct inquiry *inquiry)
{
    const char *unwatched = unwatched_suspects(inquiry);
    if (unwatched)
        return unwatched;
    bool hashes_vary = texts_equal(file_note(inquiry->claim->at->process, "python.hash_seed"), "random");
    return arena_format(inquiry->arena,
                        "find where the value is made: seed every generator (random.seed, np.random.seed, "
                        "np.random.default_rng(0)), sort file listings%s",
                        hashes_vary ? ", and set PYTHONHASHSEED=0 or use sorted() on sets" : " and sets");
}

bool rule_argument(struct inquiry *inquiry)
{
    if (inquiry->claim->clue != CLUE_ARGUMENT)
        return false;
    add_evidence(inquiry, "the program passes the op another argument, and no op's result explains that");
    if (blame_setting(inquiry, CAUSE_CODE_CHANGE) || blame_commit(inquiry))
        return true;
    const struct operand *argument = aspect_operand(&inquiry->claim->aspect);
    if (argument &&
        (texts_equal(argument->form->name, "training") || texts_equal(argument->form->name, "train")))
        return decide(inquiry, CAUSE_INPUT_DATA,
                      "see that the model is in the same mode here, train or eval, in both runs");
    return decide(inquiry, CAUSE_INPUT_DATA,
                  note_commands(inquiry)
                      ? "give both runs the same options, or see which of them sets this argument"
                      : seed_everything(inquiry));
}

bool rule_data(struct inquiry *inquiry)
{
    const struct claim *claim = inquiry->claim;
    const struct event *writer = any_writer(claim);
    if (claim->clue == CLUE_PLACEMENT)
        add_evidence(inquiry, "the op reads another part of a tensor that is the same in both runs, so an "
                              "index or a slice differs");
    else if (claim->clue == CLUE_REWRITTEN && writer)
        add_evidence(inquiry,
                     "the tensor agreed at %s, and was then changed outside any op, as through a NumPy view",
                     name_event(inquiry, writer));
    else if (writer && writer->info->kind == OP_IMPORT)
        add_evidence(inquiry, "the value came from outside the framework, through %s",
                     name_event(inquiry, writer));
    else if (writer && writer->group)
        add_evidence(inquiry, "the value was set by %s", name_event(inquiry, writer));
    else
        add_evidence(inquiry, "the value came from outside the framework: no recorded op wrote it");
    if (blame_setting(inquiry, CAUSE_INPUT_DATA))
        return decide(inquiry, CAUSE_INPUT_DATA, seed_everything(inquiry));
    if (blame_setting(inquiry, CAUSE_CODE_CHANGE))
        return true;
    const struct operand *operand = aspect_operand(&claim->aspect);
    if (note_commands(inquiry) && operand && operand->form->count == 1)
        return decide(
            inquiry, CAUSE_INPUT_DATA,
            "see which option sets this number; if none does, seed the generator that it comes from");
    return decide(inquiry, CAUSE_INPUT_DATA, seed_everything(inquiry));
}
