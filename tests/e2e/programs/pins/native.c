/* Prints what each pin should hold still, or leave alone, as lines of a name and a value. */
#ifndef _GNU_SOURCE
#define _GNU_SOURCE
#endif
#include <dirent.h>
#include <fcntl.h>
#include <inttypes.h>
#include <malloc.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/random.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

void omp_set_num_threads(int count);
int omp_get_max_threads(void);

static void *draw(void *name)
{
    uint64_t seed = 0;
    if (getrandom(&seed, sizeof seed, 0) > 0)
        printf("%s %" PRIx64 "\n", (char *)name, seed);
    fflush(stdout);
    return NULL;
}

static void entropy(char *self)
{
    uint64_t words[4];
    pthread_t threads[2];
    draw("seed.first");
    draw("seed.second");
    if (getentropy(words, sizeof *words) == 0)
        printf("seed.getentropy %" PRIx64 "\n", words[0]);
    if (read(open("/dev/urandom", O_RDONLY), words, sizeof *words) > 0)
        printf("seed.open %" PRIx64 "\n", words[0]);
    if (fread(words, sizeof *words, 1, fopen("/dev/urandom", "r")) > 0)
        printf("seed.fopen %" PRIx64 "\n", words[0]);
    if (getrandom(words, sizeof words, 0) > 0)
        printf("key %" PRIx64 "\n", words[0]);
    pthread_create(&threads[0], NULL, draw, "seed.thread0");
    pthread_create(&threads[1], NULL, draw, "seed.thread1");
    pthread_join(threads[0], NULL);
    pthread_join(threads[1], NULL);
    if (fork() == 0) {
        draw("seed.fork");
        _exit(0);
    }
    if (fork() == 0) {
        execve(self, (char *[]){self, "seed.exec", NULL}, (char *[]){NULL});
        _exit(1);
    }
    while (wait(NULL) > 0)
        continue;
    if (system("./native seed.system0") != 0 || system("./native seed.system1") != 0)
        exit(1);
}

static void clock_seeds(void)
{
    const unsigned seeds[] = {(unsigned)time(NULL), (unsigned)time(NULL) - 2, 7};
    for (int i = 0; i < 3; i++) {
        srandom(seeds[i]);
        printf("srandom%d %ld\n", i, random());
    }
}

static void print_rest(const char *name, DIR *folder)
{
    printf("%s ", name);
    for (const struct dirent *entry; (entry = readdir(folder));)
        printf("%s", entry->d_name[0] == '.' ? "" : entry->d_name);
    puts("");
}

static void listings(void)
{
    struct dirent **entries;
    DIR *folder = opendir("data");
    long start = telldir(folder);
    print_rest("readdir", folder);
    seekdir(folder, start);
    print_rest("seekdir", folder);
    rewinddir(folder);
    print_rest("rewinddir", folder);
    closedir(folder);
    printf("scandir ");
    for (int i = 0, count = scandir("data", &entries, NULL, NULL); i < count; i++)
        printf("%s", entries[i]->d_name[0] == '.' ? "" : entries[i]->d_name);
    puts("");
}

static void memory(void)
{
    unsigned char seen[256] = {0};
    for (size_t i = 0; i < 30; i++) {
        size_t size = (size_t)24 << (i / 6 * 4);
        unsigned char *block = i % 6 < 3 ? malloc(size) : memalign(64, size);
        for (size_t at = 0; at < size; at++)
            seen[((volatile unsigned char *)block)[at]] = 1; // NOLINT(clang-analyzer-core.uninitialized.*)
        memset(block, 1, size);
        free(block);
    }
    printf("bytes ");
    for (int byte = 0; byte < 256; byte++)
        if (seen[byte])
            printf("%02x", byte);
    printf("\ncalloc %d\n", *(char *)calloc(1, 1 << 20));
}

int main(int count, char **words)
{
    const char *part = count > 1 ? words[1] : "";
    if (strcmp(part, "entropy") == 0) {
        entropy(words[0]);
    } else if (strcmp(part, "clock") == 0) {
        clock_seeds();
    } else if (strcmp(part, "listings") == 0) {
        listings();
    } else if (strcmp(part, "memory") == 0) {
        memory();
    } else if (strcmp(part, "threads") == 0) {
        printf("start %d\n", omp_get_max_threads());
        omp_set_num_threads(5);
        printf("asked %d\n", omp_get_max_threads());
    } else {
        draw(words[1]);
    }
}
