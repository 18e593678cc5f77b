#include "job/identity.h"

#include "job/variables.h"
#include "trace/names.h"
#include "util/hash.h"

#include <stdlib.h>
#include <unistd.h>

enum {
    RANK_LIMIT = 1 << 24
};

/* The innermost launcher comes first: torchrun may run under srun. */
static const struct {
    const char *rank, *world_size;
} rank_variables[] = {
    {"RANK", "WORLD_SIZE"},
    {"OMPI_COMM_WORLD_RANK", "OMPI_COMM_WORLD_SIZE"},
    {"PMI_RANK", "PMI_SIZE"},
};

/* The first row whose variables are all set names the job. */
static const char *const job_variables[][3] = {
    {VARIABLE_JOB},         {"MASTER_ADDR", "MASTER_PORT", "WORLD_SIZE"},
    {"PMIX_NAMESPACE"},     {"SLURM_JOB_ID", "SLURM_STEP_ID"},
    {"RANK", "WORLD_SIZE"}, {"PMI_RANK", "PMI_SIZE"},
};

static const char *const unique_variables[][3] = {{VARIABLE_JOB}, {"SLURM_JOB_ID", "SLURM_STEP_ID"}};
static const char *const series_variables[][3] = {{"SLURM_JOB_ID"}, {"TORCHELASTIC_RUN_ID"}};

static const char *value_in(char *const environment[], const char *name)
{
    size_t length = strlen(name);
    for (char *const *entry = environment; entry && *entry; entry++)
        if (strncmp(*entry, name, length) == 0 && (*entry)[length] == '=')
            return *entry + length + 1;
    return NULL;
}

static bool parse_count(const char *text, int *count)
{
    if (!text)
        return false;
    char *end;
    long number = strtol(text, &end, 10);
    if (end == text || number < 0 || number >= RANK_LIMIT)
        return false;
    *count = (int)number;
    return true;
}

/* What follows `"key":` in JSON text. */
static const char *json_value(const char *text, const char *quoted_key)
{
    for (const char *at = text; at && (at = strstr(at, quoted_key));) {
        at += strlen(quoted_key);
        at += strspn(at, " \t\n");
        if (*at == ':')
            return at + 1 + strspn(at + 1, " \t\n");
    }
    return NULL;
}

static int count_addresses(const char *list)
{
    int quotes = 0;
    for (; list && *list && *list != ']'; list++)
        quotes += *list == '"';
    return quotes / 2;
}

/* TensorFlow numbers the chief first, then the workers. */
static bool tensorflow_rank(char *const environment[], int *rank, int *world_size)
{
    const char *config = value_in(environment, "TF_CONFIG");
    const char *type = json_value(config, "\"type\"");
    int chiefs = count_addresses(json_value(config, "\"chief\""));
    bool worker = type && strncmp(type, "\"worker\"", strlen("\"worker\"")) == 0;
    bool chief = type && strncmp(type, "\"chief\"", strlen("\"chief\"")) == 0;
    if (!(worker || chief) || !parse_count(json_value(config, "\"index\""), rank))
        return false;
    *rank += worker ? chiefs : 0;
    *world_size = chiefs + count_addresses(json_value(config, "\"worker\""));
    return true;
}

bool identity_rank(int *rank, int *world_size)
{
    return identity_rank_in(environ, rank, world_size);
}

bool identity_rank_in(char *const environment[], int *rank, int *world_size)
{
    *rank = *world_size = 0;
    for (size_t i = 0; i < COUNT_OF(rank_variables); i++) {
        if (parse_count(value_in(environment, rank_variables[i].rank), rank)) {
            parse_count(value_in(environment, rank_variables[i].world_size), world_size);
            return true;
        }
    }
    /* A batch script has SLURM_PROCID too, but no step. */
    return tensorflow_rank(environment, rank, world_size) ||
           (parse_count(value_in(environment, "SLURM_STEP_NUM_TASKS"), world_size) &&
            parse_count(value_in(environment, "SLURM_PROCID"), rank));
}

static bool hash_job_row(const char *const names[3], uint64_t *job)
{
    *job = 0;
    for (int i = 0; i < 3 && names[i]; i++) {
        const char *value = getenv(names[i]);
        if (!value || !*value)
            return false;
        if (!strstr(names[i], "RANK"))
            *job = hash_text(*job, value);
    }
    return true;
}

bool identity_job(uint64_t *job)
{
    for (size_t i = 0; i < COUNT_OF(job_variables); i++)
        if (hash_job_row(job_variables[i], job))
            return true;
    int rank, world_size;
    if (!tensorflow_rank(environ, &rank, &world_size))
        return false;
    const char *workers = json_value(getenv("TF_CONFIG"), "\"worker\"");
    *job = workers ? hash_bytes(0, workers, strcspn(workers, "]")) : 0;
    return true;
}

bool identity_is_unique(void)
{
    uint64_t job;
    for (size_t i = 0; i < COUNT_OF(unique_variables); i++)
        if (hash_job_row(unique_variables[i], &job))
            return true;
    return false;
}

bool identity_series(uint64_t *series)
{
    for (size_t i = 0; i < COUNT_OF(series_variables); i++)
        if (hash_job_row(series_variables[i], series))
            return true;
    return false;
}

static int count_in(const char *variable)
{
    int count;
    return parse_count(getenv(variable), &count) && count < MOST_ATTEMPTS ? count : 0;
}

int identity_requeues(void)
{
    return count_in("SLURM_RESTART_COUNT");
}

int identity_restarts(void)
{
    return count_in("TORCHELASTIC_RESTART_COUNT");
}
