/* Records a sum of the bytes of each file that it is given, then a step. A missing file counts as empty, and
 * "-" stands for a number that is new in each run. */
#include <ndbisect.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

int main(int count, char **words)
{
    for (int i = 1; i < count; i++) {
        int64_t sum = 0;
        FILE *file = fopen(words[i], "r");
        for (int byte; file && (byte = fgetc(file)) != EOF;)
            sum = sum * 31 % 1000003 + byte;
        if (file)
            fclose(file);
        if (words[i][0] == '-') {
            srand((unsigned)getpid());
            sum = rand();
        }
        ndbisect_record("sum", &sum, NDBISECT_INT64, 1);
        ndbisect_step();
    }
    return 0;
}
