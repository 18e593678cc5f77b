/* argv[1] steps of a product and an update. From step $FROM on, $FAULT changes the product's factor.
 * It saves the weights before step $SAVE, and begins with them at step $RESUME. */
#include <ndbisect.h>

#include <stdio.h>
#include <stdlib.h>

void cblas_dgemv(int layout, int transpose, int rows, int columns, double alpha, const double *matrix,
                 int pitch, const double *x, int x_step, double beta, double *y, int y_step);
void cblas_daxpy(int n, double alpha, const double *x, int x_step, double *y, int y_step);

enum {
    ROW_MAJOR = 101,
    AS_IT_IS = 111
};

static int number(const char *name, int otherwise)
{
    const char *text = getenv(name);
    return text ? (int)strtol(text, NULL, 10) : otherwise;
}

int main(int count, char **words)
{
    double matrix[64], weights[8] = {1, 2, 3, 4, 5, 6, 7, 8}, change[8];
    int steps = count > 1 ? (int)strtol(words[1], NULL, 10) : 10, from = number("FROM", 6),
        fault = number("FAULT", 0);
    for (int i = 0; i < 64; i++)
        matrix[i] = 1.0 / (i + 3);
    int rate = number("RATE", 1), first = number("RESUME", 0), save = number("SAVE", -1);
    FILE *checkpoint = first || save >= 0 ? fopen("checkpoint", first ? "r" : "w") : NULL;
    if (first && (!checkpoint || fread(weights, sizeof weights, 1, checkpoint) != 1))
        return 1;
    for (int step = first; step < steps; step++) {
        if (step == save)
            fwrite(weights, sizeof weights, 1, checkpoint);
        double factor = step >= from ? 1 + fault : 1;
        cblas_dgemv(ROW_MAJOR, AS_IT_IS, 8, 8, factor, matrix, 8, weights, 1, 0, change, 1);
        cblas_daxpy(8, -1e-4 * rate, change, 1, weights, 1);
        ndbisect_record("weights", weights, NDBISECT_FLOAT64, 8);
        ndbisect_step();
    }
    return 0;
}
