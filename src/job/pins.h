/* What the library can hold still in a program, to test a cause or to apply a fix without an edit. Pins
 * change results, so none is in force unless VARIABLE_PIN names it: a list such as
 * "entropy,listings=reversed". They work without VARIABLE_OUT too, and nothing is recorded then. */
#pragma once

#include "util/error.h"

#define PIN_ENTROPY "entropy"             /* [=N] unseeded generators start from a fixed seed */
#define PIN_LISTINGS "listings"           /* [=reversed] folders and archives are listed by name */
#define PIN_MEMORY "memory"               /* [=BYTE] fresh memory is filled, by default with zeros */
#define PIN_DETERMINISTIC "deterministic" /* the framework's deterministic mode is on */
#define PIN_THREADS "threads"             /* =N, whatever the program asks for */
#define PIN_CLOCK "clock"                 /* a seed taken from the time or the pid is fixed */

struct pins {
    bool entropy, listings, memory, deterministic, threads, clock;
    long seed, reversed, byte, thread_count;
};

/* Where a pin is named twice, the later value stands. Allocates nothing. */
bool pins_parse(const char *list, struct pins *pins, struct error *error);

/* glibc fills fresh memory only with its per-thread cache off, which takes this in GLIBC_TUNABLES before a
 * program starts. */
#define PIN_MEMORY_TUNABLE "glibc.malloc.tcache_count=0"

/* The value of a variable such as that, with one more word; NULL if it has the word already. `list` may be
 * NULL. The caller frees it. */
char *list_with_word(const char *list, const char *separator, const char *word);

/* Those from which libraries take their thread counts. */
#define THREAD_VARIABLES                                                                                     \
    "OMP_NUM_THREADS", "MKL_NUM_THREADS", "OPENBLAS_NUM_THREADS", "BLIS_NUM_THREADS", "NUMEXPR_NUM_THREADS", \
        "TF_NUM_INTRAOP_THREADS", "TF_NUM_INTEROP_THREADS", "PJRT_NPROC", "LLAMA_ARG_THREADS"
