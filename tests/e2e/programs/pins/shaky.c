/* Repeats on one machine. Each argument makes it depend on one more thing. */
#include <dirent.h>
#include <ndbisect.h>
#include <omp.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static char **faults;

static int has(const char *fault)
{
    char **at = faults;
    while (*at && strcmp(*at, fault) != 0)
        at++;
    return *at != NULL;
}

static double add_up(void)
{
    double parts[64] = {0}, total = 0;
#pragma omp parallel for schedule(static)
    for (int i = 0; i < 6000; i++)
        parts[omp_get_thread_num() % 64] += has("threads") ? 1.0 / (i + 1) : i;
    for (int i = 0; i < 64; i++)
        total += parts[i];
    return total;
}

static double list(void)
{
    double code = 0;
    DIR *folder = opendir("data");
    for (const struct dirent *entry; (entry = readdir(folder));)
        code = code * (has("listing") ? 2 : 1) + entry->d_name[0];
    closedir(folder);
    return code;
}

/* After the plain runs, it is another program. A count kept in a file would be undone between runs. */
static double drift(void)
{
    const char *trace = getenv("NDBISECT_OUT");
    return trace && strstr(trace, "/rerun");
}

int main(int count, char **words)
{
    faults = words + (count > 0);
    if (has("fail") && omp_get_max_threads() > 1)
        return 3;
    size_t size = 33 << 20; /* always mapped afresh, and so zero */
    double *block = has("memory") ? malloc(size) : calloc(1, size);
    double sum = add_up(), listed = list(), other = has("drift") ? drift() : has("pid") ? getpid() : 0;
    ndbisect_record("sum", &sum, NDBISECT_FLOAT64, 1);
    ndbisect_record("listed", &listed, NDBISECT_FLOAT64, 1);
    ndbisect_record("fresh", block + 1000, NDBISECT_FLOAT64, 1);
    ndbisect_record("other", &other, NDBISECT_FLOAT64, 1);
    free(block);
}
