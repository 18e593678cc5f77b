/* Which job and rank a process belongs to, as far as its environment tells. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

/* False outside a distributed job. `world_size` is 0 if unknown. */
bool identity_rank(int *rank, int *world_size);
bool identity_rank_in(char *const environment[], int *rank, int *world_size);

/* A number that all separately launched parts of one job share; false if there is no sign of such a job. */
bool identity_job(uint64_t *job);

/* Whether an unrelated run could not have that number by chance, as it could a world size or a port. */
bool identity_is_unique(void);

/* A number that a job keeps when it is requeued or restarted, as its hosts and ports may not be. */
bool identity_series(uint64_t *series);

/* How often the scheduler has requeued the job, and how often torchrun has restarted its workers. */
int identity_requeues(void);
int identity_restarts(void);
