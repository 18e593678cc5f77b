#include "probes/blas/library.h"

#include "runtime/crew.h"
#include "runtime/probe.h"

#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum {
    MKL_CBWR_ALL = -1,
    MKL_CBWR_OFF = 1
};

static void *find_spelled(const struct hooked_library *hooked, const char *name, bool with_suffix)
{
    void *found = NULL;
    for (int i = 0; i < (with_suffix ? 4 : 2) && !found; i++) {
        char symbol[64];
        snprintf(symbol, sizeof symbol, "%s%s%s", i & 1 ? "scipy_" : "", name, i & 2 ? "64_" : "");
        found = hook_find(hooked, symbol);
    }
    return found;
}

/* The length is 2 in 32 bits, and negative in 64. */
static bool takes_wide_integers(const struct hooked_library *hooked)
{
    const int64_t length = -(INT64_C(1) << 32) + 2, increment = 1;
    const double x[] = {1, 2};
    int (*fortran)(const int64_t *, const double *, const int64_t *) = find_spelled(hooked, "idamax_", false);
    int (*cblas)(int64_t, const double *, int64_t) = find_spelled(hooked, "cblas_idamax", false);
    return fortran ? fortran(&length, x, &increment) == 0 : cblas && cblas(length, x, increment) == 0;
}

/* Either way it is a product of nothing: the first argument is a negative length, or gets the result 0. */
static bool returns_by_argument(const struct hooked_library *hooked)
{
    int64_t first = -1, zero = 0;
    void (*dot)(void *, void *, void *, void *, void *, void *) = find_spelled(hooked, "cdotu_", true);
    if (dot)
        dot(&first, &zero, &zero, &zero, &zero, &zero);
    return first != -1;
}

static bool identify_openblas(const struct hooked_library *hooked, struct blas_library *library)
{
    const char *(*config)(void) = find_spelled(hooked, "openblas_get_config", true);
    const char *(*core)(void) = find_spelled(hooked, "openblas_get_corename", true);
    if (!config)
        return false;
    char version[32] = "";
    sscanf(config(), "OpenBLAS %31s", version);
    library->family = "OpenBLAS";
    snprintf(library->title, sizeof library->title, "OpenBLAS %s", version);
    snprintf(library->kernels, sizeof library->kernels, "%s", core ? core() : "");
    library->threads = find_spelled(hooked, "openblas_get_num_threads", true);
    return true;
}

static bool identify_mkl(const struct hooked_library *hooked, struct blas_library *library)
{
    struct {
        int numbers[4];
        const char *status, *build, *processor, *platform;
    } version = {0};
    void (*get_version)(void *) = hook_find(hooked, "MKL_Get_Version");
    int (*get_branch)(int) = hook_find(hooked, "MKL_CBWR_Get");
    if (!get_version)
        return false;
    get_version(&version);
    library->family = "MKL";
    snprintf(library->title, sizeof library->title, "MKL %d.%d.%d", version.numbers[0], version.numbers[1],
             version.numbers[2]);
    /* The processor is a sentence, with the instruction set in brackets unless it is not Intel's. */
    const char *bracket = version.processor ? strstr(version.processor, "(Intel(R) ") : NULL;
    char set[24] = "generic";
    if (bracket)
        sscanf(bracket, "(Intel(R) %23[^ )]", set);
    int branch = get_branch ? get_branch(MKL_CBWR_ALL) : MKL_CBWR_OFF;
    if (branch > MKL_CBWR_OFF)
        snprintf(library->kernels, sizeof library->kernels, "%s,CBWR-%d", set, branch);
    else
        snprintf(library->kernels, sizeof library->kernels, "%s", set);
    library->threads = hook_find(hooked, "MKL_Get_Max_Threads");
    return true;
}

static void identify_other(const struct hooked_library *hooked, struct blas_library *library)
{
    const char *slash = strrchr(hooked->path, '/');
    library->family = "other";
    snprintf(library->title, sizeof library->title, "%s", slash ? slash + 1 : hooked->path);
}

struct blas_library *blas_library_of(struct hooked_library *hooked)
{
    /* A library may have functions that other probes hook as well, so `state` is left to them. */
    static struct known {
        struct blas_library library;
        const struct hooked_library *hooked;
        struct known *next;
    } * _Atomic all;
    for (struct known *known = all; known; known = known->next)
        if (known->hooked == hooked)
            return &known->library;
    struct known *added = calloc(1, sizeof *added);
    if (!added)
        return NULL;
    added->hooked = hooked;
    added->library.wide = takes_wide_integers(hooked);
    added->library.returns_by_argument = returns_by_argument(hooked);
    if (!identify_openblas(hooked, &added->library) && !identify_mkl(hooked, &added->library))
        identify_other(hooked, &added->library);
    added->next = all;
    while (!atomic_compare_exchange_weak(&all, &added->next, added)) {
    }
    return &added->library;
}

void blas_library_mode(struct blas_library *library, char mode[MAX_MODE])
{
    static atomic_flag attached = ATOMIC_FLAG_INIT;
    static _Thread_local struct {
        const struct blas_library *library;
        int threads;
        char mode[MAX_MODE];
    } last;
    int threads = library->threads ? library->threads() : 1;
    crew_note_pool(threads);
    if (last.library != library || last.threads != threads) {
        if (!atomic_flag_test_and_set(&attached))
            probe_attached("blas", library->title);
        last.library = library;
        last.threads = threads;
        snprintf(last.mode, MAX_MODE, "blas=%s threads=%d%s%s", library->family, threads,
                 *library->kernels ? " blas_kernels=" : "", library->kernels);
    }
    memcpy(mode, last.mode, MAX_MODE);
}
