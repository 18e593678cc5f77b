/* argv[1] rounds of an update and a record, with no steps. Round $FAULT has another factor, every $EXTRA-th
 * records one more array, and with $SAME all rounds have the same values. */
#include <ndbisect.h>

#include <stdlib.h>

void cblas_daxpy(int n, double alpha, const double *x, int x_step, double *y, int y_step);

static long number(const char *name, long otherwise)
{
    const char *text = getenv(name);
    return text ? strtol(text, NULL, 10) : otherwise;
}

int main(int count, char **words)
{
    double state[4] = {0}, change[4] = {1, 2, 3, 4};
    long rounds = count > 1 ? strtol(words[1], NULL, 10) : 10, fault = number("FAULT", -1),
         extra = number("EXTRA", 0), same = number("SAME", 0);
    for (long round = 0; round < rounds; round++) {
        for (int i = 0; same && i < 4; i++)
            state[i] = 0;
        cblas_daxpy(4, round == fault ? 0.2 : 0.1, change, 1, state, 1);
        ndbisect_record("state", state, NDBISECT_FLOAT64, 4);
        if (extra && round % extra == 0)
            ndbisect_record("change", change, NDBISECT_FLOAT64, 4);
    }
    return 0;
}
