/* A stack of layers, one of which is nudged in one step. Usage: stack STEPS LAYERS NUDGED-STEP NUDGED-LAYER
 * [NAME]. The name "-" leaves out scopes and steps, and $NUDGE is the size of the nudge. */
#include <ndbisect.h>

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum {
    ROWS = 4,
    COLUMNS = 8
};

static double field[ROWS][COLUMNS];

static void advance(double nudge)
{
    for (int row = 0; row < ROWS; row++)
        for (int column = 0; column < COLUMNS; column++) {
            double x = field[row][column] ? field[row][column] : 0.1 + 0.02 * (row * COLUMNS + column);
            field[row][column] = x + 1e-3 * (1 + x) + (row == 1 && column >= 4 ? nudge : 0);
            field[row][column] -= field[row][column] > 2 ? 1.5 : 0;
        }
    ndbisect_record_array("field", field, NDBISECT_FLOAT64, 2, (int64_t[]){ROWS, COLUMNS}, NULL);
}

int main(int count, char **words)
{
    if (count < 5)
        return 2;
    int steps = atoi(words[1]), layers = atoi(words[2]), nudged_step = atoi(words[3]),
        nudged_layer = atoi(words[4]);
    const char *name = count > 5 ? words[5] : "net";
    int marked = strcmp(name, "-") != 0;
    const char *size = getenv("NUDGE");
    double nudge = size ? atof(size) : 0;
    for (int step = 0; step < steps; step++) {
        for (int layer = 0; layer < layers; layer++) {
            char scope[200];
            snprintf(scope, sizeof scope, "%s.%d.%s", name, layer / 2, layer % 2 ? "mlp" : "attention");
            if (marked)
                ndbisect_scope_begin(scope);
            advance(step == nudged_step && layer == nudged_layer ? nudge : 0);
            if (marked)
                ndbisect_scope_end();
        }
        if (marked)
            ndbisect_step();
    }
    return getenv("FAIL") != NULL;
}
