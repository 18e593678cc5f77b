#include "probes/pytorch/generator.h"

#include "util/hash.h"

enum {
    TWISTER_WORDS = 624
};

/* The members of at::CPUGeneratorImpl. Normal samples come in pairs, and the second is kept for the next
 * draw. */
struct engine {
    uint64_t seed;
    int32_t left;
    bool seeded;
    uint32_t next, state[TWISTER_WORDS];
    _Alignas(uint64_t) uint32_t spare_float;
    bool has_spare_float;
    uint64_t spare_double;
    bool has_spare_double;
};

static const struct engine *engine_of(const void *generator)
{
    return &FIELD(struct engine, generator, layout.generator_engine);
}

const void *generator_state(const void *generator, size_t *size)
{
    *size = sizeof(struct engine);
    return engine_of(generator);
}

/* The twister rewrites its whole state at once, so two words of it tell one round from another. */
static uint64_t position_of(const struct engine *engine)
{
    const uint64_t parts[] = {(uint64_t)engine->state[1] << 32 | engine->state[2], engine->left,
                              engine->has_spare_float ? engine->spare_float : 0,
                              engine->has_spare_double ? engine->spare_double : 0};
    return hash_bytes(0, parts, sizeof parts);
}

void draw_begin(struct draw *draw, const struct value *argument)
{
    const void *generator = *torch.default_generator();
    if (argument && value_tag(argument) == TAG_GENERATOR) {
        generator = argument->object;
        /* One that only the call's stack refers to is gone by the end of the op. */
        if (!generator || !is_instance(generator, CLASS_GENERATOR) ||
            FIELD(uint32_t, generator, OBJECT_REFERENCES) < 2)
            return;
    }
    *draw = (struct draw){generator, engine_of(generator)->seed, position_of(engine_of(generator))};
}

void draw_end(const struct draw *draw, struct op *op)
{
    if (!draw->generator)
        return;
    const struct engine *engine = engine_of(draw->generator);
    uint64_t position = position_of(engine);
    if (position == draw->position)
        return;
    op_add_generator(op, (uintptr_t)draw->generator, draw->seed, draw->position, 0);
    op_add_generator(op, (uintptr_t)draw->generator, engine->seed, position, OPERAND_WRITTEN);
}
