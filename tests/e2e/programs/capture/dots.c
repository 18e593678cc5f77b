/* Eight steps of 25 dot products, each of other vectors. */
#include <ndbisect.h>
#include <stdio.h>

float cblas_sdot(int n, const float *x, int x_step, const float *y, int y_step);

int main(void)
{
    enum {
        N = 500
    };
    float x[N], y[N], results[200];
    for (int call = 0; call < 200; call++) {
        for (int i = 0; i < N; i++) {
            x[i] = (float)((i + call) * 7919 % 1009) / 1009;
            y[i] = (float)(i * 104729 % 997) / 997;
        }
        results[call] = cblas_sdot(N, x, 1, y, 1);
        ndbisect_record("result", &results[call], NDBISECT_FLOAT32, 1);
        if (call % 25 == 24)
            ndbisect_step();
    }
    printf("%a\n", results[199]);
}
