/* Programs that start a command where LD_PRELOAD may not follow. A traced process that runs one leaves an
 * empty file, which serves to explain a trace that then lacks its ops or a rank. */
#pragma once

#include "util/text.h"

#define WRAPPER_FILE_PREFIX ".ran-"

#define PASS_BOTH "LD_PRELOAD and NDBISECT_OUT"
#define WRAPPER_DOCKER                                                                                     \
    "starts its command without our environment and files: run `ndbisect trace` inside the container, or " \
    "mount libndbisect.so and the directory with -v, and set " PASS_BOTH " with -e"
#define WRAPPER_APPTAINER                                                                                  \
    "drops LD_PRELOAD, or has no libndbisect.so at that path: run `ndbisect trace` inside the container, " \
    "or "                                                                                                  \
    "--bind the library and the directory, and set " PASS_BOTH " with --env"
#define WRAPPER_ENROOT                                                                                     \
    "starts its command without our environment and files: run `ndbisect trace` inside the container, or " \
    "--mount the library and the directory, and set " PASS_BOTH " with --env"
#define WRAPPER_REMOTE                                                                                       \
    "starts its command elsewhere, without our environment: put `ndbisect trace -o DIR --` in front of the " \
    "remote command, with the same NDBISECT_JOB on every host"
#define WRAPPER_SUDO "drops LD_PRELOAD: put it in front of `ndbisect trace`, and not after"
#define WRAPPER_SRUN                                                                                        \
    "drops LD_PRELOAD under an --export or SLURM_EXPORT_ENV without ALL, and a node or container may have " \
    "no libndbisect.so at that path: run `srun ndbisect trace -o DIR -- COMMAND`"
#define WRAPPER_MPI                                                                                  \
    "may not pass LD_PRELOAD to other hosts, and they may have no libndbisect.so at that path: put " \
    "`ndbisect trace -o DIR --` after it, in front of the program"
#define WRAPPER_QUEUE "only submits the job: put `ndbisect trace -o DIR --` in the job's script"

#define WRAPPER_UNKNOWN                                          \
    "a container, sudo, ssh or `srun --export` drops " PASS_BOTH \
    ", or has no libndbisect.so at that path, so run `ndbisect trace` inside it"

/* Takes a wrapper's name and advice. */
#define WRAPPER_NO_OPS                                                                                      \
    "no ops were recorded: no probe found a framework at work, or the library never got that far. The job " \
    "ran %s, which %s"

struct wrapper {
    const char *name, *advice; /* the name starts the advice's sentence */
};

/* By how surely they lose the library. */
static const struct wrapper wrappers[] = {
    {"docker", WRAPPER_DOCKER},
    {"podman", WRAPPER_DOCKER},
    {"nerdctl", WRAPPER_DOCKER},
    {"apptainer", WRAPPER_APPTAINER},
    {"singularity", WRAPPER_APPTAINER},
    {"enroot", WRAPPER_ENROOT},
    {"sudo", WRAPPER_SUDO},
    {"sbatch", WRAPPER_QUEUE},
    {"qsub", WRAPPER_QUEUE},
    {"bsub", WRAPPER_QUEUE},
    {"srun", WRAPPER_SRUN},
    {"mpirun", WRAPPER_MPI},
    {"mpiexec", WRAPPER_MPI},
    {"ssh", WRAPPER_REMOTE},
    {"pdsh", WRAPPER_REMOTE},
    {"kubectl", WRAPPER_REMOTE},
};

/* NULL if the program is none. */
static inline const struct wrapper *wrapper_named(const char *program)
{
    const char *slash = strrchr(program, '/');
    for (size_t i = 0; i < sizeof wrappers / sizeof *wrappers; i++)
        if (strcmp(wrappers[i].name, slash ? slash + 1 : program) == 0)
            return &wrappers[i];
    return NULL;
}

/* reader.c: the first that the job of a trace ran, or NULL. */
const struct wrapper *wrapper_in(const char *directory);
