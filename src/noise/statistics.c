#include "noise/statistics.h"

#include "noise/student.h"

#include <float.h>
#include <math.h>

enum {
    MOST_NEEDED = 1000000,
    LARGEST_SHIFT = 32,
    HALVINGS = 40,
    ROUNDINGS = 8,
    FEWEST_EQUAL_GAPS = 3 /* two coarse metrics are easily one step apart twice */
};

static const double POWER = 0.8;

/* Updated as Welford does, so that equal values have no variance at all. */
struct moments {
    size_t count;
    double mean, squares;
};

static void moments_add(struct moments *moments, double value)
{
    double before = value - moments->mean;
    moments->mean += before / (double)++moments->count;
    moments->squares += before * (value - moments->mean);
}

static double variance(const struct moments *moments)
{
    return moments->count > 1 ? moments->squares / (double)(moments->count - 1) : NAN;
}

struct tally {
    struct moments *seeds;
    struct moments runs, means;
};

/* A one-way analysis of variance with random effects; the seeds may have unequal numbers of runs. */
static struct variation measure(struct tally *tally, size_t seed_count)
{
    double within = 0, between = 0, squared_counts = 0, runs = (double)tally->runs.count;
    for (const struct moments *seed = tally->seeds; seed < tally->seeds + seed_count; seed++) {
        if (seed->count == 0)
            continue;
        moments_add(&tally->means, seed->mean);
        within += seed->squares;
        between += (double)seed->count * pow(seed->mean - tally->runs.mean, 2);
        squared_counts += pow((double)seed->count, 2);
    }
    double seeds = (double)tally->means.count;
    struct variation variation = {tally->runs.count,
                                  tally->means.count,
                                  runs > 0 ? tally->means.mean : NAN,
                                  runs > seeds ? sqrt(within / (runs - seeds)) : NAN,
                                  sqrt(variance(&tally->means)),
                                  NAN};
    if (runs > seeds && seeds > 1)
        variation.seed_alone =
            sqrt(fmax(between - (seeds - 1) * within / (runs - seeds), 0) / (runs - squared_counts / runs));
    return variation;
}

static struct gap_test conclude(struct gap_test test, double error)
{
    double margin = error > 0 ? student_critical(test.freedom) * error : 0;
    test.low = test.gap - margin;
    test.high = test.gap + margin;
    test.t = error > 0 ? test.gap / error : NAN;
    test.p = error > 0 ? student_p(test.t, test.freedom) : NAN;
    return test;
}

static double welch_freedom(double a, double count_a, double b, double count_b)
{
    double share = a / (a + b);
    return 1 / (share * share / (count_a - 1) + (1 - share) * (1 - share) / (count_b - 1));
}

static struct gap_test test_welch(const struct moments *a, const struct moments *b)
{
    if (a->count < 2 || b->count < 2)
        return (struct gap_test){0};
    double counts[] = {(double)a->count, (double)b->count};
    double errors[] = {variance(a) / counts[0], variance(b) / counts[1]};
    return conclude((struct gap_test){TEST_WELCH,
                                      a->count < b->count ? a->count : b->count,
                                      {variance(a), variance(b)},
                                      b->mean - a->mean,
                                      .freedom = welch_freedom(errors[0], counts[0], errors[1], counts[1])},
                    sqrt(errors[0] + errors[1]));
}

static struct gap_test test_paired(const struct tally tallies[SIDES], size_t seed_count)
{
    struct moments gaps = {0};
    double rounding = 0;
    for (size_t i = 0; i < seed_count; i++) {
        const struct moments *a = &tallies[SIDE_A].seeds[i], *b = &tallies[SIDE_B].seeds[i];
        if (a->count == 0 || b->count == 0)
            continue;
        moments_add(&gaps, b->mean - a->mean);
        rounding = fmax(rounding, ROUNDINGS * DBL_EPSILON * fmax(fabs(a->mean), fabs(b->mean)));
    }
    if (gaps.count < 2)
        return (struct gap_test){0};
    /* In binary, gaps that are equal as printed are not quite so. */
    double spread = sqrt(variance(&gaps)) > rounding ? variance(&gaps) : 0;
    double gap = spread > 0 || fabs(gaps.mean) > rounding ? gaps.mean : 0;
    return conclude(
        (struct gap_test){TEST_PAIRED, gaps.count, {spread}, gap, .freedom = (double)gaps.count - 1},
        sqrt(spread / (double)gaps.count));
}

static double unit_error(const struct gap_test *test)
{
    return sqrt(test->variances[SIDE_A] + test->variances[SIDE_B]);
}

static bool suffices(const struct gap_test *test, double gap, size_t count)
{
    double n = (double)count;
    return student_power(gap * sqrt(n) / unit_error(test),
                         welch_freedom(test->variances[SIDE_A], n, test->variances[SIDE_B], n)) >= POWER;
}

static size_t count_needed(const struct gap_test *test, double gap)
{
    size_t too_few = 1, enough = MOST_NEEDED;
    if (!suffices(test, gap, enough))
        return 0;
    while (enough - too_few > 1) {
        size_t middle = (too_few + enough) / 2;
        *(suffices(test, gap, middle) ? &enough : &too_few) = middle;
    }
    return enough;
}

static double gap_detectable(const struct gap_test *test)
{
    double low = 0, high = LARGEST_SHIFT * unit_error(test) / sqrt((double)test->count);
    for (int i = 0; i < HALVINGS; i++) {
        double middle = (low + high) / 2;
        *(suffices(test, middle, test->count) ? &high : &low) = middle;
    }
    return high;
}

static enum noise_verdict undecided(struct noise *noise, const char *reason)
{
    noise->reason = reason;
    return NOISE_INCONCLUSIVE;
}

static enum noise_verdict decide(struct noise *noise, const struct tally tallies[SIDES])
{
    const struct gap_test *test = &noise->test;
    bool constant = tallies[SIDE_A].runs.squares == 0 && tallies[SIDE_B].runs.squares == 0;
    if (noise->commands == 1 ? tallies[SIDE_A].runs.count < 2 : test->method == TEST_NONE)
        return undecided(noise, "too few runs have finished to show a spread");
    if (constant && (noise->commands > 1 || tallies[SIDE_A].means.count > 1))
        return undecided(noise,
                         tallies[SIDE_A].means.count > 1
                             ? "the metric has zero variance: it is the same at every seed. Check that "
                               "the program uses the seed, and prints enough digits"
                             : "the metric has zero variance at this seed, so there is no spread to "
                               "judge by: use more seeds");
    if (noise->commands == 1)
        return NOISE_MEASURED;
    if (unit_error(test) == 0 && test->count < FEWEST_EQUAL_GAPS)
        return undecided(noise, "the gap has zero variance, which two seeds can show by chance: use more");
    if (test->low > -noise->least_gap && test->high < noise->least_gap)
        return NOISE_NEGLIGIBLE;
    return test->low > 0 || test->high < 0 ? NOISE_DIFFERENT : NOISE_WITHIN;
}

/* One command is taken as if against another that varies as much, and independently. */
static void plan(struct noise *noise, const struct tally *alone)
{
    const struct moments *values = alone->means.count > 1 ? &alone->means : &alone->runs;
    const struct gap_test test = noise->commands == 1 ? test_welch(values, values) : noise->test;
    noise->detectable = NAN;
    noise->target = noise->least_gap > 0 ? noise->least_gap : fabs(test.gap);
    if (test.method == TEST_NONE || !(unit_error(&test) > 0))
        return;
    noise->detectable = gap_detectable(&test);
    noise->needed = count_needed(&test, noise->target);
    if (noise->verdict == NOISE_WITHIN && noise->needed > 0 && noise->needed <= test.count)
        noise->needed = test.count + 1;
}

void noise_analyse(struct noise *noise)
{
    struct tally tallies[SIDES] = {{allocate(noise->seed_count, sizeof(struct moments))},
                                   {allocate(noise->seed_count, sizeof(struct moments))}};
    for (size_t i = 0; i < noise->samples.count; i++) {
        const struct sample *sample = &noise->samples.items[i];
        moments_add(&tallies[sample->side].seeds[sample->seed], sample->value);
        moments_add(&tallies[sample->side].runs, sample->value);
    }
    for (int side = 0; side < SIDES; side++)
        noise->variations[side] = measure(&tallies[side], noise->seed_count);
    noise->test = noise->seed_count > 1 ? test_paired(tallies, noise->seed_count)
                                        : test_welch(&tallies[SIDE_A].runs, &tallies[SIDE_B].runs);
    noise->unpaired = test_welch(&tallies[SIDE_A].means, &tallies[SIDE_B].means);
    noise->verdict = decide(noise, tallies);
    plan(noise, &tallies[SIDE_A]);
    for (int side = 0; side < SIDES; side++)
        free(tallies[side].seeds);
}
