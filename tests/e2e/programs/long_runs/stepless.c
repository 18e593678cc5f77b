/* argv[1] rounds of an update and a record, with no steps. Round $FAULT has another factor, every $EXTRA-th
 * records one more array, and with $SAME all rounds have the same values. Round $BURST has many calls that
 * only read, round $READ reads the last round's factor from a file, and with $CHILD a child records the final
 * state. */
#include <ndbisect.h>

#include <stdio.h>
#include <stdlib.h>
#include <sys/wait.h>
#include <unistd.h>

void cblas_daxpy(int n, double alpha, const double *x, int x_step, double *y, int y_step);
double cblas_ddot(int n, const double *x, int x_step, const double *y, int y_step);

static long number(const char *name, long otherwise)
{
    const char *text = getenv(name);
    return text ? strtol(text, NULL, 10) : otherwise;
}

static double read_factor(void)
{
    FILE *file = fopen("factor.dat", "r");
    double factor = fgetc(file);
    fclose(file);
    return factor;
}

int main(int count, char **words)
{
    double state[4] = {0}, change[4] = {1, 2, 3, 4}, last = 0.1;
    long rounds = count > 1 ? strtol(words[1], NULL, 10) : 10, fault = number("FAULT", -1),
         extra = number("EXTRA", 0), same = number("SAME", 0);
    for (long round = 0; round < rounds; round++) {
        for (int i = 0; same && i < 4; i++)
            state[i] = 0;
        last = round == number("READ", -1) ? read_factor() : last;
        for (int i = 0; round == number("BURST", -1) && i < 3000; i++)
            cblas_ddot(4, state, 1, change, 1);
        cblas_daxpy(4, round == fault ? 0.2 : round == rounds - 1 ? last : 0.1, change, 1, state, 1);
        ndbisect_record("state", state, NDBISECT_FLOAT64, 4);
        if (extra && round % extra == 0)
            ndbisect_record("change", change, NDBISECT_FLOAT64, 4);
    }
    if (number("CHILD", 0) && fork() == 0)
        ndbisect_record("final", state, NDBISECT_FLOAT64, 4);
    wait(NULL);
    return 0;
}
