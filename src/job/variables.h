/* The environment variables through which a job is traced. */
#pragma once

#define VARIABLE_PREFIX "NDBISECT_"
#define VARIABLE_OUT VARIABLE_PREFIX "OUT"
#define VARIABLE_STEPS VARIABLE_PREFIX "STEPS"
#define VARIABLE_SKETCH VARIABLE_PREFIX "SKETCH"
#define VARIABLE_REPLAY VARIABLE_PREFIX "REPLAY"
#define VARIABLE_PIN VARIABLE_PREFIX "PIN"
#define VARIABLE_CAPTURE VARIABLE_PREFIX "CAPTURE"
#define VARIABLE_CAPTURE_SIZE VARIABLE_PREFIX "CAPTURE_SIZE"
#define VARIABLE_PAUSED VARIABLE_PREFIX "PAUSED"
#define VARIABLE_MAX_SIZE VARIABLE_PREFIX "MAX_SIZE" /* and see trace/extent.h */
#define VARIABLE_AGAINST VARIABLE_PREFIX "AGAINST"
#define VARIABLE_JOB VARIABLE_PREFIX "JOB"

/* The Python that runs a notebook, whatever its kernelspec says. */
#define VARIABLE_PYTHON VARIABLE_PREFIX "PYTHON"

/* How many digests a GPU may have under way. */
#define VARIABLE_GPU_RING VARIABLE_PREFIX "GPU_RING"
#define VARIABLE_AUDIT VARIABLE_PREFIX "AUDIT"
#define VARIABLE_DOCTOR_SECONDS VARIABLE_PREFIX "DOCTOR_SECONDS"

/* 0 records each node of a ggml graph as one op, and not one for each token. */
#define VARIABLE_GGML_ROWS VARIABLE_PREFIX "GGML_ROWS"

/* Set by `check --until-fail`: a process writes its last inflows as it exits, though no op follows them. */
#define VARIABLE_LAST_INFLOWS VARIABLE_PREFIX "LAST_INFLOWS"

/* Set by ndbisect for the processes under a launch: the path of its file. */
#define VARIABLE_LAUNCH VARIABLE_PREFIX "LAUNCH"

/* Set by the library for a child whose entropy is pinned: its place in the job's family tree. */
#define VARIABLE_ROLE VARIABLE_PREFIX "ROLE"

/* Set by ndbisect: the folder of job/journal.h, and what {run} stands for. */
#define VARIABLE_JOURNAL VARIABLE_PREFIX "JOURNAL"
#define VARIABLE_RUN VARIABLE_PREFIX "RUN"

/* Set when there is no launcher: the pid of the process whose exit status is the launch's. */
#define VARIABLE_ROOT VARIABLE_PREFIX "ROOT"
