/* Goes through the functions that moved, or changed version, between glibc 2.28 and 2.36. */
#include <dlfcn.h>
#include <gnu/libc-version.h>
#include <ndbisect.h>
#include <pthread.h>
#include <spawn.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

static void *record(void *name)
{
    ndbisect_record(name, name, NDBISECT_UINT8, strlen(name));
    return NULL;
}

static void spawn(char *file)
{
    pid_t child;
    int failure = posix_spawn(&child, file, NULL, NULL, (char *[]){file, NULL}, (char *[]){NULL});
    printf("%s: %s\n", file, strerror(failure));
    if (!failure)
        waitpid(child, NULL, 0);
}

int main(int count, char **words)
{
    if (count < 2)
        return record("child") != NULL;
    setvbuf(stdout, NULL, _IONBF, 0);
    printf("glibc %s\n", gnu_get_libc_version());
    printf("dlerror at first: %d\n", dlerror() != NULL);
    record("first");

    pthread_t thread;
    pthread_create(&thread, NULL, record, "thread");
    pthread_join(thread, NULL);
    if (fork() == 0)
        _exit(record("fork") != NULL);
    wait(NULL);
    spawn(words[0]);
    spawn("./no_interpreter");
    /* NOLINTBEGIN(cert-env33-c) */
    printf("system: %d\n", system("./user"));
    printf("popen: %d\n", pclose(popen("./user", "r")));
    /* NOLINTEND(cert-env33-c) */

    struct stat status = {0};
    int found = stat("no_interpreter", &status);
    printf("stat: %d, %ld bytes; %d\n", found, (long)status.st_size, stat("absent", &status));
    void *library = dlopen("libm.so.6", RTLD_NOW);
    double (*root)(double) = dlsym(library, "sqrt");
    printf("dlsym: %g; %d, ", root(4), dlsym(library, "absent") != NULL);
    printf("%d\n", dlerror() != NULL);

    ndbisect_record("last", words[1], NDBISECT_UINT8, 1);
    return 0;
}
