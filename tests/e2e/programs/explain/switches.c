/* Records an array in each of ten steps. From the fourth, the words of argv say what changes it. */
#include <ndbisect.h>

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

static double flag(const char *name)
{
    const char *value = getenv(name);
    return value ? strtod(value, NULL) : 0;
}

static double effect(const char *word)
{
    struct timespec now;
    clock_gettime(CLOCK_REALTIME, &now);
    if (strcmp(word, "either") == 0)
        return flag("LEFT") + 2 * flag("RIGHT");
    if (strcmp(word, "both") == 0)
        return flag("LEFT") * flag("RIGHT");
    if (strcmp(word, "clock") == 0)
        return (double)now.tv_nsec;
    if (strcmp(word, "once") == 0)
        return access("upset", F_OK) == 0;
    if (strcmp(word, "hang") == 0 && access("hang", F_OK) == 0) {
        if (fork() == 0)
            setsid();
        FILE *pids = fopen(getenv("PIDS"), "w");
        if (pids) {
            fprintf(pids, "%d\n", (int)getpid());
            fflush(pids);
        }
        pause();
    }
    return 0;
}

int main(int count, char **words)
{
    double values[8] = {1, 2, 3, 4, 5, 6, 7, 8};
    for (int step = 0; step < 10; step++) {
        for (int i = 1; step == 3 && i < count; i++)
            values[2] += effect(words[i]);
        ndbisect_record("values", values, NDBISECT_FLOAT64, 8);
        ndbisect_step();
    }
    return 0;
}
