/* The program's MPI library, in either of the two binary interfaces: Open MPI's or MPICH's. */
#pragma once

#include "probes/native/nesting.h"
#include "runtime/hooks.h"

#include <stddef.h>
#include <stdint.h>

/* A pointer in Open MPI, and an int in MPICH. */
typedef uintptr_t mpi_handle;

enum {
    MPI_OK = 0,
    ANY_TAG = -1,
    MOST_MPI_ARGUMENTS = 13
};

enum handle_kind {
    HANDLE_COMMUNICATOR,
    HANDLE_TYPE,
    HANDLE_KINDS
};

struct abi {
    const char *telltale; /* a symbol that only such a library has */
    size_t handle_size, status_size;
    uintptr_t in_place, no_status;
    int any_source, no_process;
};

/* X(name, parameters) */
#define MPI_FUNCTIONS(X)                                                       \
    X(Initialized, (int *))                                                    \
    X(Finalized, (int *))                                                      \
    X(Get_library_version, (char *, int *))                                    \
    X(Comm_rank, (mpi_handle, int *))                                          \
    X(Comm_size, (mpi_handle, int *))                                          \
    X(Comm_test_inter, (mpi_handle, int *))                                    \
    X(Comm_group, (mpi_handle, mpi_handle *))                                  \
    X(Comm_remote_group, (mpi_handle, mpi_handle *))                           \
    X(Group_size, (mpi_handle, int *))                                         \
    X(Group_translate_ranks, (mpi_handle, int, int *, mpi_handle, int *))      \
    X(Group_free, (mpi_handle *))                                              \
    X(Type_size_x, (mpi_handle, int64_t *))                                    \
    X(Type_get_extent, (mpi_handle, int64_t *, int64_t *))                     \
    X(Type_get_true_extent, (mpi_handle, int64_t *, int64_t *))                \
    X(Type_get_name, (mpi_handle, char *, int *))                              \
    X(Type_get_envelope, (mpi_handle, int *, int *, int *, int *))             \
    X(Type_get_contents, (mpi_handle, int, int, int, int *, void *, void *))   \
    X(Type_contiguous, (int, mpi_handle, mpi_handle *))                        \
    X(Type_create_hindexed, (int, int *, int64_t *, mpi_handle, mpi_handle *)) \
    X(Type_commit, (mpi_handle *))                                             \
    X(Type_free, (mpi_handle *))                                               \
    X(Pack, (const void *, int, mpi_handle, void *, int, int *, mpi_handle))

struct mpi {
    const struct abi *abi;
    const struct hooked_library *library;
#define X(name, parameters) int(*name) parameters; // NOLINT
    MPI_FUNCTIONS(X)
#undef X
    /* Or NULL. The others refuse a type that was made with large counts. */
    int (*Type_get_envelope_c)(mpi_handle, int64_t *, int64_t *, int64_t *, int64_t *, int *);
    int (*Type_get_contents_c)(mpi_handle, int64_t, int64_t, int64_t, int64_t, int *, void *, void *, void *);
    /* Open MPI's alone. */
    int (*to_fortran[HANDLE_KINDS])(mpi_handle), (*Op_c2f)(mpi_handle);

    /* Once it is running. */
    _Atomic bool running;
    mpi_handle world;
    int world_size;
};

/* A call as its wrapper got it. Past the function's own arguments lies whatever was on the stack. */
struct invocation {
    const struct binding *binding;
    const void *const *return_slot;
    uintptr_t words[MOST_MPI_ARGUMENTS];
};

#define WORD_PARAMETERS                                                                               \
    uintptr_t w0, uintptr_t w1, uintptr_t w2, uintptr_t w3, uintptr_t w4, uintptr_t w5, uintptr_t w6, \
        uintptr_t w7, uintptr_t w8, uintptr_t w9, uintptr_t w10, uintptr_t w11, uintptr_t w12
#define THIS_INVOCATION                                           \
    {                                                             \
        hook_binding(), RETURN_SLOT,                              \
        {                                                         \
            w0, w1, w2, w3, w4, w5, w6, w7, w8, w9, w10, w11, w12 \
        }                                                         \
    }

/* Open MPI's Fortran bindings and profilers call the second name. */
#define HOOK_MPI(name, wrapper, variant)                          \
    HOOK_ROW(hook_MPI_##name, "MPI_" #name, wrapper, 0, variant); \
    HOOK_ROW(hook_PMPI_##name, "PMPI_" #name, wrapper, 0, variant)

/* Makes the real call. What the library calls meanwhile is inside it. */
int invoke(const struct invocation *call);

/* NULL if nothing is being recorded, or the library is of another kind or not initialised. Keeps errno. */
struct mpi *mpi_of(const struct binding *binding);

/* The same, but NULL too for a call that MPI or a framework makes for its own ends. */
struct mpi *mpi_for_program(const struct invocation *call);

mpi_handle handle_from_word(const struct mpi *mpi, uintptr_t word);
mpi_handle handle_at(const struct mpi *mpi, const void *array, size_t index);

/* For a table of handles.h. */
uint64_t handle_key(const struct mpi *mpi, mpi_handle handle);

/* False for a null handle, or one of another kind, which asking about would raise an error. */
bool handle_is_usable(const struct mpi *mpi, mpi_handle handle, enum handle_kind kind);

/* "sum", "max" and so on, or "user". */
const char *reduction_name(const struct mpi *mpi, mpi_handle reduction);

struct arrival {
    int source, tag;
    uint64_t bytes;
    bool cancelled;
};

/* Has room for either library's status. */
struct status {
    uint64_t words[4];
};

struct arrival status_read(const struct mpi *mpi, const void *status);

/* Gives the call `own` for the status in that word if the program ignores it. Returns the one in use. */
void *status_ensure(const struct mpi *mpi, uintptr_t *word, void *own);
