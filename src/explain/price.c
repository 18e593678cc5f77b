/* Times a fix: whole runs, untraced, in the order without, with, with, without, so that drift cancels. */
#include "explain/narrow.h"
#include "explain/trials.h"

enum {
    LEAST_PAIRS = 2,
    MOST_PAIRS = 3
};

static const double widest_spread = 1.15;

static int by_value(const void *left, const void *right)
{
    return COMPARE(*(const double *)left, *(const double *)right);
}

/* 0 if either run fails. */
static double time_pair(const struct trials *trials, const struct attempt *attempt, bool fixed_first,
                        double *unfixed)
{
    const struct study *study = trials->study;
    double seconds[2] = {0};
    for (int i = 0; i < 2; i++) {
        bool fixed = i != fixed_first;
        const struct recipe *recipe = fixed ? attempt->recipes[SIDE_B] : study->recipes[SIDE_B];
        /* Only the probes can stop a run at a step. */
        bool stopped = trials->horizon || recipe->steps;
        const struct rerun_request request = {
            stopped ? recipe_counting_steps(study->lab->arena, recipe) : recipe,
            fixed ? "timing with the fix" : "timing without the fix", trials->horizon, .untraced = !stopped};
        struct rerun *rerun = lab_rerun(study->lab, &request);
        if (!rerun || !rerun_succeeded(rerun))
            return 0;
        seconds[fixed] = rerun->seconds;
        lab_release(study->lab, rerun);
    }
    *unfixed = seconds[false];
    return seconds[true] / seconds[false];
}

void measure_price(const struct trials *trials, const struct attempt *attempt, struct proof *proof)
{
    double ratios[MOST_PAIRS];
    size_t count = 0;
    while (count < LEAST_PAIRS || (count < MOST_PAIRS && ratios[count - 1] > ratios[0] * widest_spread)) {
        if ((ratios[count] = time_pair(trials, attempt, count % 2, &proof->seconds)) == 0)
            break;
        sort(ratios, ++count, sizeof *ratios, by_value);
    }
    if (count == 0 && (trials->horizon || trials->study->recipes[SIDE_B]->steps)) {
        proof->timed_traced = true;
        proof->seconds = trials->seconds;
        proof->slowdown = proof->slowdown_low = proof->slowdown_high = attempt->seconds / trials->seconds;
    }
    if (count == 0)
        return;
    proof->slowdown = (ratios[(count - 1) / 2] + ratios[count / 2]) / 2;
    proof->slowdown_low = ratios[0];
    proof->slowdown_high = ratios[count - 1];
}
