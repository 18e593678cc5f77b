/* arrays FILE DTYPE EXTENT...: records the file's bytes as an array, once in each of $FORKS + 1 processes. */
#include <ndbisect.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/wait.h>
#include <unistd.h>

int main(int count, char **words)
{
    static char bytes[1 << 20];
    int64_t shape[8];
    FILE *file = fopen(words[1], "r");
    if (!file || fread(bytes, 1, sizeof bytes, file) == 0)
        return 2;
    for (int i = 3; i < count; i++)
        shape[i - 3] = atoi(words[i]);
    ndbisect_record("rank", &count, NDBISECT_INT32, 1);
    const char *forks = getenv("FORKS");
    for (int left = forks ? atoi(forks) : 0; left > 0 && fork() > 0; left--)
        wait(NULL);
    ndbisect_record_array("field", bytes, atoi(words[2]), count - 3, shape, NULL);
    puts("done");
}
