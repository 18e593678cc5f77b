/* Run by the build: prints the definitions of the tables in tables.h, or with an argument the GPU's. */
#include "digest/tables.h"

#include <inttypes.h>
#include <stdio.h>

/* value * 2^bits */
static residue doubled(residue value, int bits)
{
    while (bits--)
        value = residue_add(value, value);
    return value;
}

static void print_residue(residue value)
{
    printf("(uint128)0x%" PRIx64 "U << 64 | 0x%" PRIx64 "U,\n", (uint64_t)(value >> 64), (uint64_t)value);
}

static void print_shift_factors(const char *declaration, int digits, int bits)
{
    printf("%s[][%d] = {\n", declaration, 1 << bits);
    factor base = doubled(FACTOR_ONE, 8);
    for (int i = 0; i < digits; i++) {
        factor power = FACTOR_ONE;
        puts("{");
        for (int n = 0; n < 1 << bits; n++, power = residue_scale(power, base))
            print_residue(power);
        puts("},");
        base = power;
    }
    puts("};");
}

static void print_limb_places(void)
{
    puts("const residue limb_places[] = {");
    for (int i = 0; i < SUM_LIMBS; i++)
        print_residue(doubled(1, i * LIMB_BITS));
    puts("};");
}

static void print_weights(const char *name, int count, residue value, int bits_apart)
{
    printf("const struct weight %s[] = {\n", name);
    for (int i = 0; i < count; i++, value = doubled(value, bits_apart)) {
        struct weight weight = weight_of(value);
        printf("{{0x%" PRIx64 ", 0x%" PRIx64 ", 0x%" PRIx64 "}},\n", weight.limbs[0], weight.limbs[1],
               weight.limbs[2]);
    }
    puts("};");
}

static residue moved_down(residue value, size_t bytes)
{
    for (size_t done = 0; done < bytes; done += sizeof(uint64_t))
        value = residue_of(residue_absorb(value, 0));
    return value;
}

static residue piece_place(int piece)
{
    return doubled(1, piece < SHORT_LIMBS ? piece * SHORT_LIMB_BITS : (piece - 1) * SHORT_LIMB_BITS + 32);
}

static void print_piece_places(void)
{
    puts("const residue piece_places[] = {");
    for (int piece = 0; piece < SUM_PIECES; piece++)
        print_residue(piece_place(piece));
    puts("};");
}

static void print_short_weight(residue value)
{
    printf("{{");
    for (int i = 0; i < SHORT_LIMBS; i++)
        printf("0x%" PRIx32 ",", short_weight_of(value).limbs[i]);
    puts("}},");
}

static void print_round_weights(const char *name, int step_bytes)
{
    printf("const struct round_weights %s = {{\n", name);
    for (int step = 0; step < ROUND_STEPS; step++)
        print_short_weight(doubled(1, 64 + 8 * step_bytes * step));
    puts("}, {");
    for (int piece = 0; piece < SUM_PIECES; piece++)
        print_short_weight(moved_down(piece_place(piece), ROUND_STEPS * (size_t)step_bytes));
    puts("}};");
}

/* Sizes are uniform over a range whose mean square is 1, and exact in binary, so that every build agrees. */
static void print_sketch_weights(const char *declaration)
{
    enum {
        UNIT = 1 << 16,
        SMALLEST = 48470,
        SPREAD = 1 << 15
    };
    printf("%s[] = {\n", declaration);
    for (int i = 0; i < SKETCH_WEIGHTS + SKETCH_CHUNK; i++) {
        uint64_t hash = sketch_hash(sketch_hash(i));
        printf("%s%d.0 / %d,\n", hash >> 63 ? "-" : "", SMALLEST + (int)(hash % SPREAD), UNIT);
    }
    puts("};");
}

static void print_device_tables(void)
{
    print_shift_factors("static __device__ const factor device_shifts", DEVICE_SHIFT_DIGITS,
                        DEVICE_SHIFT_BITS);
    puts("#if SKETCHES");
    print_sketch_weights("static __device__ const double device_weights");
    puts("#endif");
}

static void print_host_tables(void)
{
    print_shift_factors("const factor shift_factors", sizeof(uint64_t), 8);
    print_limb_places();
    print_weights("step_weights", BLOCK_STEPS, doubled(1, BLOCK_LIMBS * LIMB_BITS), 8 * STEP_BYTES);
    print_weights("column_weights", COLUMN_DIGITS, doubled(1, SUM_LIMBS * LIMB_BITS), 8 * COLUMN_DIGIT_BYTES);
    print_weights("block_down_weights", SUM_LIMBS, moved_down(1, BLOCK_BYTES), LIMB_BITS);
    print_piece_places();
    print_round_weights("digit_weights", 4);
    print_round_weights("word_weights", 8);
    print_round_weights("vector_weights", 32);
    print_sketch_weights("const double sketch_weights");
}

int main(int argc, char **argv)
{
    (void)argv;
    puts("#include \"digest/tables.h\"");
    if (argc > 1)
        print_device_tables();
    else
        print_host_tables();
    return fflush(stdout) != 0;
}
