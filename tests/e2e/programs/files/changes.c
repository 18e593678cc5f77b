/* Changes a file of its own with each call that the journal knows. */
#ifndef _GNU_SOURCE
#define _GNU_SOURCE
#endif
#include <assert.h>
#include <fcntl.h>
#include <spawn.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>
#include <utime.h>

static void fill(int file)
{
    assert(write(file, "new", 3) == 3 && close(file) == 0);
}

static void put(FILE *file)
{
    assert(file && fputs("new", file) >= 0 && fclose(file) == 0);
}

static void rename_unseen(const char *temporary, const char *path)
{
    fill(open(temporary, O_WRONLY | O_CREAT | O_EXCL, 0600));
    assert(syscall(SYS_renameat, AT_FDCWD, temporary, AT_FDCWD, path) == 0);
}

int main(void)
{
    volatile int writing = O_WRONLY; /* not a constant, so that a fortified build calls __open_2 */
    int here = open(".", O_RDONLY);
    fill(open("open", O_WRONLY | O_TRUNC));
    fill(open("open_2", writing));
    fill(openat(here, "openat", O_WRONLY | O_APPEND));
    fill(openat(here, "openat_2", writing));
    fill(creat("creat", 0600));
    put(fopen("fopen", "r+"));
    put(freopen("freopen", "w", fopen("/dev/null", "r")));
    *(char *)mmap(NULL, 1, PROT_WRITE, MAP_SHARED, open("mmap", O_RDWR), 0) = '!';
    assert(truncate("truncate", 1) == 0);
    assert(unlink("unlink") == 0 && unlinkat(here, "unlinkat", 0) == 0 && remove("remove") == 0);
    assert(rename("rename", "replaced") == 0 && renameat(here, "renameat", here, "renamed") == 0);
    put(fopen("renamed", "w"));
    assert(renameat2(here, "left", here, "right", RENAME_EXCHANGE) == 0);
    assert(link("link", "linked") == 0 && symlink("symlink", "pointer") == 0);
    put(fopen("linked", "w"));
    put(fopen("pointer", "w"));
    assert(chmod("chmod", 0400) == 0 && utime("utime", NULL) == 0);
    assert(mkdir("made", 0700) == 0 && mkdirat(here, "made/inner", 0700) == 0);
    fill(mkstemp((char[]){"made/XXXXXX"}));
    assert(mkdtemp((char[]){"XXXXXX"}));
    rename_unseen(".tmpAbCdEf", "unseen.safetensors");
    rename_unseen(".tmpGhIjKl", "unseen_and_new");
    rename_unseen(".tmpMnOpQr", "unseen_then_removed.safetensors");
    assert(unlink("unseen_then_removed.safetensors") == 0);

    pid_t child;
    posix_spawn_file_actions_t actions;
    posix_spawn_file_actions_init(&actions);
    posix_spawn_file_actions_addopen(&actions, STDOUT_FILENO, "spawn", O_WRONLY | O_TRUNC, 0);
    assert(posix_spawnp(&child, "echo", &actions, NULL, (char *[]){"echo", NULL}, (char *[]){NULL}) == 0);
    assert(wait(NULL) == child);
    return 0;
}
