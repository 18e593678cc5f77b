/* Makes one call of the BLAS routine that is named. */
#include <cblas.h>
#include <string.h>

enum {
    M = 7,
    N = 5,
    K = 301,
    ROOM = 2 * K * K
};

#define ROUTINE(name, ...)              \
    if (strcmp(words[1], #name) == 0) { \
        __VA_ARGS__;                    \
        return 0;                       \
    }

int main(int count, char **words)
{
    static float a[ROOM], b[ROOM], c[ROOM];
    static double x[ROOM], y[ROOM], z[ROOM];
    static const double alpha[] = {0.7, -0.3}, beta[] = {1.1, 0.2};
    for (int i = 0; i < ROOM && count == 2; i++) {
        a[i] = (float)(x[i] = (double)(i * 7919L % 1009) / 1009 - 0.5);
        b[i] = (float)(y[i] = (double)(i * 104729L % 997) / 997 - 0.5);
        c[i] = (float)(z[i] = (double)(i * 613L % 991) / 991 - 0.5);
    }
    ROUTINE(sdot, cblas_sdot(K, a, 1, b, 1))
    ROUTINE(ddot, cblas_ddot(9 * K, x, 2, y, -3))
    ROUTINE(zdotc, cblas_zdotc_sub(K, x, 1, y, 1, z))
    ROUTINE(snrm2, cblas_snrm2(99 * K, a, 1))
    ROUTINE(scasum, cblas_scasum(99 * K, a, 1))
    ROUTINE(saxpy, cblas_saxpy(K, 0.3F, a, 1, b, 1))
    ROUTINE(sgemv, cblas_sgemv(CblasColMajor, CblasTrans, K, M, 0.3F, a, K + 2, b, 1, 0.5F, c, 2))
    ROUTINE(sger, cblas_sger(CblasRowMajor, M, K, 0.3F, a, 1, b, 1, c, K))
    ROUTINE(sgemm, cblas_sgemm(CblasRowMajor, CblasNoTrans, CblasTrans, M, N, K, 2, a, K, b, K + 1, 0, c, N))
    ROUTINE(dgemm,
            cblas_dgemm(CblasColMajor, CblasTrans, CblasNoTrans, M, M, K, 3, x, K, y, K, 0.5, z, M + 3))
    ROUTINE(zgemm,
            cblas_zgemm(CblasRowMajor, CblasConjTrans, CblasNoTrans, M, N, K, alpha, x, M, y, N, beta, z, N))
    ROUTINE(ssyrk, cblas_ssyrk(CblasRowMajor, CblasUpper, CblasNoTrans, M, K, 1, a, K, 0.5F, c, M))
    return 2;
}
