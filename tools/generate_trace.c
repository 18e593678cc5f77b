/* Writes the trace of an imaginary training run of any size, with the product's own writer. Each step takes a
 * batch through a chain of layers and back, updates their weights, and hands the program its loss.
 *
 * Usage: generate_trace DIR [SETTING=NUMBER]..., with the settings below. Steps are -1 for never. */
#include "trace/writer.h"
#include "util/hash.h"

#include <errno.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>

#define SETTINGS(X)                                                                                       \
    X(steps, 100)                                                                                         \
    X(ranks, 1)                                                                                           \
    X(threads, 1)    /* that ops are dealt to, by the seed */                                             \
    X(seed, 0)       /* for threads, addresses and extra ops, none of which is a fault */                 \
    X(extra, 0)      /* ops in a thousand that are followed by one that only reads */                     \
    X(again, 0)      /* ops in a thousand that are run once more, for a result that nothing reads */      \
    X(workers, 0)    /* processes of the first rank that make the batches, and last as long as the run */ \
    X(ahead, 0)      /* batches that those make beyond the last step */                                   \
    X(stepless, 0)   /* the run does not count its steps */                                               \
    X(killed, 0)     /* it has no ending */                                                               \
    X(spacing, 1)    /* of its ops' numbers; more than 1 is damage */                                     \
    X(resumed, 0)    /* the steps that came before its checkpoint */                                      \
    X(flagged, 0)    /* its command says --resume */                                                      \
    X(digests, 0)    /* it passes for `--detail step` */                                                  \
    X(recorded, 0)   /* it records an array after every so many steps */                                  \
    X(averaged, 0)   /* it keeps a running average of its batches, which nothing else reads */            \
    X(rank, 0)       /* that has the faults */                                                            \
    X(layer, 7)      /* that has them */                                                                  \
    X(computed, -1)  /* the step in which a gradient comes out otherwise */                               \
    X(data, -1)      /* the batch is another */                                                           \
    X(loaded, -1)    /* the batch comes out otherwise in its worker */                                    \
    X(wasted, -1)    /* something that its worker throws away does */                                     \
    X(logged, -1)    /* a number that is only logged comes out otherwise */                               \
    X(swapped, -1)   /* two logged numbers change places */                                               \
    X(decayed, -1)   /* an extra op changes a weight */                                                   \
    X(nudged, -1)    /* an extra op changes the running average */                                        \
    X(uncovered, -1) /* an output that nothing reads is not hashed */                                     \
    X(stored, -1)    /* a table is written */                                                             \
    X(fetched, -1)   /* that table is read */                                                             \
    X(misstored, 0)  /* it comes out otherwise */                                                         \
    X(corrupted, 0)  /* it changes in between */

#define X(name, value) static long name = (value);
SETTINGS(X)
#undef X

enum {
    LAYERS = 32, /* so that a step has 100 ops */
    MOST_THREADS = 8,
    ALIGNMENT = 4096,
    WIDTH = 64
};

enum place {
    AT_BATCH,
    AT_SUM,
    AT_LOSS,
    AT_ITEM,
    AT_EXTRA,
    AT_TABLE,
    AT_LAYERS
};

struct tensor {
    uint64_t storage, value;
    unsigned flags;
};

struct process {
    struct tail *tails[MOST_THREADS];
    struct operand_buffer operands;
    uint64_t order, random;
    long step;
    bool faulty, is_worker, is_silent;
    struct tensor weights[LAYERS], table, average;
};

static void require(bool done)
{
    if (!done) {
        perror("generate_trace");
        exit(EXIT_FAILURE);
    }
}

static uint64_t draw(struct process *process, uint64_t below)
{
    return (process->random = hash_mix(process->random, 1)) % below;
}

static bool now(const struct process *process, long step)
{
    return process->faulty && process->step == step;
}

static struct tensor at_slot(int slot, uint64_t value, unsigned flags)
{
    return (struct tensor){(UINT64_C(0x7F00000) + (uint64_t)seed * WIDTH + (uint64_t)slot) * ALIGNMENT, value,
                           flags};
}

static void add(struct process *process, struct tensor tensor, unsigned flags)
{
    static const int64_t shape[] = {WIDTH, WIDTH};
    const struct tensor_view view = {NULL, DTYPE_FLOAT32, 2, shape};
    const struct operand_fields fields = {NULL,
                                          ROLE_TENSOR,
                                          flags | tensor.flags,
                                          &view,
                                          tensor.storage,
                                          0,
                                          {tensor.value, hash_mix(tensor.value, 0)}};
    require(operand_buffer_add(&process->operands, &fields));
}

static void end_op(struct process *process, const char *name, int place, enum phase phase, enum op_kind kind)
{
    /* The writer knows a site by its address. */
    static struct call_site sites[AT_LAYERS + LAYERS];
    static char layers[AT_LAYERS + LAYERS][sizeof "model.layers.-2147483648"];
    if (sites[place].frame_count == 0) {
        snprintf(layers[place], sizeof *layers, "model.layers.%d", place - AT_LAYERS);
        sites[place] = (struct call_site){
            place < AT_LAYERS ? NULL : layers[place], 1, {{"train.py", "main", place + 1, true}}};
    }
    uint32_t thread = threads > 1 && phase > PHASE_FORWARD ? (uint32_t)draw(process, (uint64_t)threads) : 0;
    const struct op_info info = {name, .site = &sites[place], .kind = kind, .phase = phase};
    uint32_t step = stepless || process->is_worker ? 0 : (uint32_t)(process->step - resumed);
    if (process->step >= resumed && !process->is_silent)
        require(tail_add_op(process->tails[thread], &info,
                            (struct op_stamp){process->order++ * (uint64_t)spacing, step, thread},
                            &process->operands));
    process->operands.size = process->operands.count = 0;
}

/* The output's value is at first the error to put into it. */
static struct tensor compute(struct process *process, const char *name, int place, enum phase phase,
                             struct tensor left, struct tensor right, struct tensor output)
{
    bool in_place = output.storage == left.storage;
    output.value += hash_mix(hash_mix(left.value, right.value), (uint64_t)place);
    add(process, left, 0);
    add(process, right, 0);
    add(process, output, OPERAND_WRITTEN | (in_place ? 0 : OPERAND_FRESH));
    end_op(process, name, place, phase, OP_COMPUTE);
    if (again && !in_place && draw(process, 1000) < (uint64_t)again) {
        add(process, output, 0);
        add(process, right, 0);
        add(process, at_slot(AT_EXTRA, hash_mix(output.value, 3), 0), OPERAND_WRITTEN | OPERAND_FRESH);
        end_op(process, name, place, phase, OP_COMPUTE);
    }
    if (extra && draw(process, 1000) < (uint64_t)extra) {
        add(process, output, 0);
        add(process, at_slot(AT_EXTRA, hash_mix(output.value, 2), 0), OPERAND_WRITTEN | OPERAND_FRESH);
        end_op(process, "aten::norm", AT_EXTRA, phase, OP_COMPUTE);
    }
    return output;
}

static void log_value(struct process *process, struct tensor tensor)
{
    add(process, tensor, 0);
    end_op(process, "aten::item", AT_ITEM, PHASE_FORWARD, OP_EXPORT);
}

static struct tensor import(struct process *process, uint64_t value)
{
    struct tensor tensor = at_slot(AT_BATCH, value, 0);
    add(process, tensor, OPERAND_WRITTEN | OPERAND_FRESH);
    end_op(process, "aten::lift_fresh", AT_BATCH, PHASE_FORWARD, OP_IMPORT);
    return tensor;
}

/* Only a worker records its ops; a trainer learns their result. */
static uint64_t make_batch(struct process *process)
{
    uint64_t value = hash_mix((uint64_t)process->step, now(process, data));
    if (!workers)
        return value;
    struct process trainer = {.step = process->step, .faulty = process->faulty, .is_silent = true};
    process = process->is_worker ? process : &trainer;
    struct tensor row = import(process, value);
    compute(process, "aten::max", AT_SUM, PHASE_FORWARD, row, row, at_slot(AT_SUM, now(process, wasted), 0));
    for (int i = 0; i < LAYERS; i++)
        row = compute(process, "aten::roll", AT_TABLE, PHASE_FORWARD, row, row,
                      at_slot(AT_LAYERS + i, now(process, loaded) && i == layer, 0));
    free(trainer.operands.bytes);
    return row.value;
}

static struct tensor take_batch(struct process *process)
{
    struct tensor batch = import(process, make_batch(process));
    if (process->step == stored) {
        process->table = compute(process, "aten::sort", AT_TABLE, PHASE_FORWARD, batch, batch,
                                 at_slot(AT_TABLE, process->faulty && misstored, 0));
        process->table.value += process->faulty && corrupted;
    }
    if (process->step == fetched)
        batch = compute(process, "aten::add_", AT_TABLE, PHASE_FORWARD, batch, process->table,
                        at_slot(AT_BATCH, 0, 0));
    const struct tensor same = at_slot(AT_LAYERS + 3 * LAYERS + 1, 0, 0);
    process->average.storage = same.storage;
    if (now(process, nudged))
        process->average =
            compute(process, "aten::mul_", AT_SUM, PHASE_FORWARD, process->average, batch, same);
    if (averaged)
        process->average =
            compute(process, "aten::lerp_", AT_SUM, PHASE_FORWARD, process->average, batch, same);
    if (process->step == uncovered)
        compute(process, "aten::to_sparse", AT_SUM, PHASE_FORWARD, batch, batch,
                at_slot(AT_LAYERS + 3 * LAYERS, 0, OPERAND_UNCOVERED));
    return batch;
}

static void run_step(struct process *process)
{
    struct tensor *weights = process->weights, values[LAYERS + 1] = {take_batch(process)};
    for (int i = 0; i < LAYERS; i++)
        values[i + 1] = compute(process, "aten::mm", AT_LAYERS + i, PHASE_FORWARD, values[i], weights[i],
                                at_slot(AT_LAYERS + i, 0, 0));
    struct tensor logs[] = {compute(process, "aten::sum", AT_SUM, PHASE_FORWARD, values[0], values[1],
                                    at_slot(AT_SUM, now(process, logged), 0)),
                            values[LAYERS]};
    struct tensor gradient = values[LAYERS];
    for (int i = LAYERS; i-- > 0;) {
        gradient = compute(process, "aten::mm_backward", AT_LAYERS + i, PHASE_BACKWARD, gradient, values[i],
                           at_slot(AT_LAYERS + LAYERS + i, now(process, computed) && i == layer, 0));
        values[i] = gradient;
    }
    for (int i = 0; i < LAYERS; i++) {
        struct tensor same = {weights[i].storage, 0, OPERAND_WEIGHT};
        weights[i] =
            compute(process, "aten::add_", AT_LAYERS + i, PHASE_OPTIMIZER, weights[i], values[i], same);
        if (now(process, decayed) && i == layer)
            weights[i] =
                compute(process, "aten::mul_", AT_LOSS, PHASE_OPTIMIZER, weights[i], weights[i], same);
    }
    log_value(process, logs[now(process, swapped)]);
    log_value(process, logs[!now(process, swapped)]);
    if (recorded && (process->step + 1) % recorded == 0) {
        add(process, logs[0], 0);
        end_op(process, RECORD_OP_NAME, AT_TABLE, PHASE_NONE, OP_EXPORT);
    }
}

static struct writer *create(const char *directory, const char *name, enum file_role role)
{
    char path[PATH_MAX];
    snprintf(path, sizeof path, "%s/%s", directory, name);
    struct writer *writer = writer_create(path, role);
    require(writer != NULL);
    return writer;
}

static void finish(struct writer *writer, uint64_t progress)
{
    writer_set_progress(writer, progress);
    if (!killed)
        writer_set_ending(writer, ENDING_EXIT, 0);
    writer_free(writer);
}

static void write_rank(const char *directory, long number)
{
    char name[NAME_MAX], own[NAME_MAX], all[NAME_MAX];
    snprintf(name, sizeof name, "0000abcd-0+host-%ld-1-0" TRACE_SUFFIX, number + 1);
    snprintf(own, sizeof own, "%ld", number);
    snprintf(all, sizeof all, "%ld", ranks);
    struct writer *writer = create(directory, name, FILE_PROCESS);
    const struct note notes[] = {{"process.rank", own},
                                 {"process.world_size", all},
                                 {"source.train.py", "0"},
                                 {"extent.detail", "step"}};
    require(writer_add_notes(writer, notes, COUNT_OF(notes) - !digests));
    struct process process = {.random = hash_mix((uint64_t)seed, (uint64_t)number), .faulty = number == rank};
    for (long i = 0; i < threads; i++)
        require((process.tails[i] = tail_create(writer)) != NULL);
    for (int i = 0; i < LAYERS; i++)
        process.weights[i] =
            at_slot(AT_LAYERS + 2 * LAYERS + i, hash_mix((uint64_t)number, (uint64_t)i), OPERAND_WEIGHT);
    for (; process.step < steps; process.step++)
        run_step(&process);
    for (long i = 0; i < threads; i++)
        tail_free(process.tails[i]);
    free(process.operands.bytes);
    finish(writer, stepless ? 1 : (uint64_t)(steps - resumed) + 1);
}

static void write_worker(const char *directory, long number)
{
    char name[NAME_MAX];
    snprintf(name, sizeof name, "0000abcd-0+host-%ld-1-0" TRACE_SUFFIX, ranks + number + 1);
    struct writer *writer = create(directory, name, FILE_PROCESS);
    struct process process = {
        .random = hash_mix((uint64_t)seed, (uint64_t)number), .faulty = rank == 0, .is_worker = true};
    require((process.tails[0] = tail_create(writer)) != NULL);
    for (process.step = number; process.step < steps + ahead; process.step += workers)
        make_batch(&process);
    tail_free(process.tails[0]);
    free(process.operands.bytes);
    finish(writer, 0);
}

static bool take_setting(const char *word)
{
    char *end = NULL;
#define X(name, value)                               \
    if (strncmp(word, #name "=", sizeof #name) == 0) \
        (name) = strtol(word + sizeof #name, &end, 10);
    SETTINGS(X)
#undef X
    return end && !*end && end[-1] != '=';
}

int main(int count, char **words)
{
    bool understood = count > 1;
    for (int i = 2; i < count; i++)
        understood &= take_setting(words[i]);
    if (!understood || threads < 1 || threads > MOST_THREADS || resumed < 0 || steps < resumed) {
        fputs("usage: generate_trace DIR [SETTING=NUMBER]...; tools/generate_trace.c lists the settings\n",
              stderr);
        return EXIT_FAILURE;
    }
    require(mkdir(words[1], ACCESSPERMS) == 0 || errno == EEXIST);
    struct writer *launch = create(words[1], "0000abcd-0" TRACE_SUFFIX, FILE_LAUNCH);
    const struct note command[] = {{"launch.word", "train.py"}, {"launch.word", "--resume"}};
    require(writer_add_notes(launch, command, flagged ? 2 : 1));
    for (long number = 0; number < ranks; number++)
        write_rank(words[1], number);
    for (long number = 0; number < workers; number++)
        write_worker(words[1], number);
    finish(launch, (uint64_t)(ranks + workers));
    return EXIT_SUCCESS;
}
