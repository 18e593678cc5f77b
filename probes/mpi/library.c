#include "probes/mpi/library.h"

#include "runtime/device.h"
#include "runtime/handles.h"
#include "util/hash.h"
#include "util/patterns.h"
#include "util/text.h"

#include <ctype.h>
#include <dlfcn.h>
#include <errno.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

enum {
    LONGEST_VERSION = 8192,
    MPICH_WORLD = 0x44000000,
    MPICH_FIRST_REDUCTION = 0x58000001
};

struct open_mpi_status {
    int source, tag, error, cancelled;
    size_t bytes;
};

struct mpich_status {
    unsigned low_bytes, high_bytes_and_cancelled;
    int source, tag, error;
};

static const struct abi open_mpi = {"ompi_mpi_comm_world", sizeof(void *), sizeof(struct open_mpi_status),
                                    .in_place = 1,         .no_status = 0, .any_source = -1,
                                    .no_process = -2};
static const struct abi mpich = {"MPIR_Dup_fn",           sizeof(int),    sizeof(struct mpich_status),
                                 .in_place = UINTPTR_MAX, .no_status = 1, .any_source = -2,
                                 .no_process = -1};

/* Those that choose how a reduction is computed. */
static const char *const numeric_variables[] = {
    "OMPI_MCA_coll*",   "OMPI_MCA_op",      "OMPI_MCA_op_*",  "MPIR_CVAR_*REDUCE*",
    "MPIR_CVAR_*SCAN*", "MPIR_CVAR_*COLL*", "I_MPI_ADJUST_*", "I_MPI_CBWR",
};

/* MPI's own components, and frameworks whose ops show what they exchange. */
static const char *const internal_callers[] = {"mca_*",     "libmca_*",       "libmpi.so*", "libmpich.so*",
                                               "libtorch*", "libtensorflow*", "mpi_lib*"};

int invoke(const struct invocation *call)
{
    const uintptr_t *w = call->words;
    if (nesting_watch(call->return_slot, NULL))
        call_nest(1);
    int result = ((int (*)(WORD_PARAMETERS))call->binding->real)(w[0], w[1], w[2], w[3], w[4], w[5], w[6],
                                                                 w[7], w[8], w[9], w[10], w[11], w[12]);
    nesting_end(call->return_slot);
    return result;
}

/* Returns a library without an ABI if it cannot be observed. */
static struct mpi *examine(const struct hooked_library *library)
{
    struct mpi *mpi = calloc(1, sizeof *mpi);
    bool whole = true;
    if (!mpi)
        return NULL;
    mpi->library = library;
#define X(name, parameters) whole &= (mpi->name = hook_find(library, "PMPI_" #name)) != NULL;
    MPI_FUNCTIONS(X)
#undef X
    mpi->Type_get_envelope_c = hook_find(library, "PMPI_Type_get_envelope_c");
    mpi->Type_get_contents_c = hook_find(library, "PMPI_Type_get_contents_c");
    if (whole && hook_find(library, open_mpi.telltale)) {
        mpi->abi = &open_mpi;
        mpi->to_fortran[HANDLE_COMMUNICATOR] = hook_find(library, "PMPI_Comm_c2f");
        mpi->to_fortran[HANDLE_TYPE] = hook_find(library, "PMPI_Type_c2f");
        mpi->Op_c2f = hook_find(library, "PMPI_Op_c2f");
    } else if (whole && hook_find(library, mpich.telltale)) {
        mpi->abi = &mpich;
    } else if (mpi->Pack) {
        /* The stubs of a solver's serial build have no profiling names, and exchange nothing. */
        probe_failed("mpi", "the library is no MPI 3 with Open MPI's or MPICH's binary interface");
    }
    return mpi;
}

static void note_version(const struct mpi *mpi)
{
    char *text = calloc(1, LONGEST_VERSION + 1), *end = text;
    int length;
    if (!text)
        return;
    mpi->Get_library_version(text, &length);
    for (const char *at = text; *at && *at != ',' && *at != '\n'; at++) {
        if (starts_with(at, "Version:"))
            at += strlen("Version:") - 1;
        else if (!isspace((unsigned char)*at) || (end > text && end[-1] != ' '))
            *end++ = isspace((unsigned char)*at) ? ' ' : *at;
    }
    *end = '\0';
    probe_attached("mpi", text);
    free(text);
}

static void note_variables(void)
{
    for (char **entry = environ; entry && *entry; entry++) {
        char name[128];
        int length = (int)strcspn(*entry, "=");
        snprintf(name, sizeof name, "%.*s", length, *entry);
        if ((*entry)[length] && MATCHES_ANY(numeric_variables, name))
            probe_note_variable(name, *entry + length + 1);
    }
}

static void start(struct mpi *mpi)
{
    int initialized = 0, finalized = 0, rank = 0;
    mpi->Initialized(&initialized);
    mpi->Finalized(&finalized);
    if (!initialized || finalized)
        return;
    /* The program may have its own copy of the object that Open MPI's symbol names. */
    mpi_handle (*from_fortran)(int) = mpi->abi == &open_mpi ? hook_find(mpi->library, "PMPI_Comm_f2c") : NULL;
    mpi->world = from_fortran ? from_fortran(0) : MPICH_WORLD;
    mpi->Comm_rank(mpi->world, &rank);
    mpi->Comm_size(mpi->world, &mpi->world_size);
    /* Under another launcher, each process that imports MPI is a world of its own. */
    if (mpi->world_size > 1)
        probe_set_rank(rank, mpi->world_size);
    note_version(mpi);
    note_variables();
    call_sites_prepare();
    mpi->running = true;
}

struct mpi *mpi_of(const struct binding *binding)
{
    if (!probe_recording())
        return NULL;
    int saved_errno = errno;
    if (!binding->library->state) {
        void *none = NULL, *examined = examine(binding->library);
        if (!atomic_compare_exchange_strong(&binding->library->state, &none, examined))
            free(examined);
    }
    struct mpi *mpi = binding->library->state;
    if (mpi && mpi->abi && !mpi->running)
        start(mpi);
    errno = saved_errno;
    return mpi && mpi->running ? mpi : NULL;
}

static bool is_internal(const void *caller)
{
    enum verdict {
        UNSEEN,
        PROGRAM,
        INTERNAL
    };
    static struct handles callers;
    _Atomic enum verdict *verdict = handle_keep(&callers, (uintptr_t)caller, sizeof *verdict);
    if (verdict && *verdict == UNSEEN) {
        Dl_info info;
        int saved_errno = errno;
        const char *name = dladdr(caller, &info) && info.dli_fname ? basename(info.dli_fname) : "";
        *verdict = MATCHES_ANY(internal_callers, name) ? INTERNAL : PROGRAM;
        errno = saved_errno;
    }
    return verdict && *verdict == INTERNAL;
}

struct mpi *mpi_for_program(const struct invocation *call)
{
    return is_internal(*call->return_slot) || nesting_encloses(call->return_slot) ? NULL
                                                                                  : mpi_of(call->binding);
}

mpi_handle handle_from_word(const struct mpi *mpi, uintptr_t word)
{
    return mpi->abi == &mpich ? (uint32_t)word : word;
}

mpi_handle handle_at(const struct mpi *mpi, const void *array, size_t index)
{
    mpi_handle handle = 0;
    memcpy(&handle, (const char *)array + index * mpi->abi->handle_size, mpi->abi->handle_size);
    return handle;
}

/* A profiler and the library beneath it have the same handles. */
uint64_t handle_key(const struct mpi *mpi, mpi_handle handle)
{
    return hash_mix((uintptr_t)mpi->Pack, handle) | 1;
}

bool handle_is_usable(const struct mpi *mpi, mpi_handle handle, enum handle_kind kind)
{
    static const int open_mpi_null[HANDLE_KINDS] = {2, 0};
    static const unsigned mpich_kind[HANDLE_KINDS] = {1, 3};
    if (mpi->abi == &mpich)
        return handle >> 30 != 0 && (handle >> 26 & 15) == mpich_kind[kind];
    int number = handle && mpi->to_fortran[kind] ? mpi->to_fortran[kind](handle) : -1;
    return number >= 0 && number != open_mpi_null[kind];
}

const char *reduction_name(const struct mpi *mpi, mpi_handle reduction)
{
    static const char *const names[] = {"max", "min", "sum",  "prod", "land",   "band",
                                        "lor", "bor", "lxor", "bxor", "maxloc", "minloc"};
    size_t index = mpi->Op_c2f ? (size_t)mpi->Op_c2f(reduction) - 1 : reduction - MPICH_FIRST_REDUCTION;
    if (mpi->abi == &mpich && index >= COUNT_OF(names) - 2)
        index ^= 1;
    return index < COUNT_OF(names) ? names[index] : "user";
}

struct arrival status_read(const struct mpi *mpi, const void *status)
{
    const struct open_mpi_status *o = status;
    const struct mpich_status *m = status;
    if (mpi->abi == &open_mpi)
        return (struct arrival){o->source, o->tag, o->bytes, o->cancelled};
    return (struct arrival){m->source, m->tag,
                            (uint64_t)(m->high_bytes_and_cancelled >> 1) << 32 | m->low_bytes,
                            m->high_bytes_and_cancelled & 1};
}

void *status_ensure(const struct mpi *mpi, uintptr_t *word, void *own)
{
    if (*word == mpi->abi->no_status)
        *word = (uintptr_t)own;
    return (void *)*word;
}

static int initialize(WORD_PARAMETERS)
{
    const struct invocation call = THIS_INVOCATION;
    int result = invoke(&call);
    if (result == MPI_OK)
        mpi_of(call.binding);
    return result;
}

static int begin_session(WORD_PARAMETERS)
{
    const struct invocation call = THIS_INVOCATION;
    if (!mpi_of(call.binding))
        probe_failed("mpi", "the program begins an MPI session without MPI_Init");
    return invoke(&call);
}

HOOK_MPI(Init, initialize, 0);
HOOK_MPI(Init_thread, initialize, 0);
HOOK_MPI(Session_init, begin_session, 0);
