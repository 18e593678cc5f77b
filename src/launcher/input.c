#include "launcher/input.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <poll.h>
#include <signal.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

bool input_open(struct input *input, struct error *error)
{
    *input = (struct input){lseek(STDIN_FILENO, 0, SEEK_CUR), -1, -1, -1};
    if (input->start >= 0 || errno != ESPIPE || isatty(STDIN_FILENO))
        return true;
    FILE *spool = tmpfile();
    if (spool) {
        input->spool = fcntl(fileno(spool), F_DUPFD_CLOEXEC, 0);
        fclose(spool);
    }
    return input->spool >= 0 || FAIL(error, "cannot keep a copy of the standard input: %s", strerror(errno));
}

/* False once the run is over. */
static bool wait_for(int file, short events, int control)
{
    struct pollfd files[] = {{file, events}, {control, POLLIN}};
    while (poll(files, 2, -1) < 0)
        if (errno != EINTR)
            return false;
    return !files[1].revents;
}

/* The pipe is read only as the command takes it, since whoever holds its other end may never close it. */
static _Noreturn void pump(int spool, int output, int control)
{
    char bytes[PIPE_BUF];
    signal(SIGTERM, SIG_IGN);
    for (off_t offset = 0;;) {
        ssize_t count = pread(spool, bytes, sizeof bytes, offset);
        if (count == 0 && wait_for(STDIN_FILENO, POLLIN, control)) {
            count = read(STDIN_FILENO, bytes, sizeof bytes);
            if (count > 0 && pwrite(spool, bytes, (size_t)count, offset) != count)
                _exit(1);
        }
        if (count <= 0 || !wait_for(output, POLLOUT, control) || write(output, bytes, (size_t)count) != count)
            _exit(0);
        offset += count;
    }
}

bool input_begin_run(struct input *input, bool interactive, struct error *error)
{
    if (isatty(STDIN_FILENO)) {
        input->file = interactive ? -1 : open("/dev/null", O_RDONLY | O_CLOEXEC);
        return true;
    }
    if (input->spool < 0) {
        lseek(STDIN_FILENO, input->start, SEEK_SET);
        return true;
    }
    int data[2], control[2];
    if (pipe2(data, O_CLOEXEC) != 0 || pipe2(control, O_CLOEXEC) != 0 || (input->pump = fork()) < 0)
        return FAIL(error, "cannot pass on the standard input: %s", strerror(errno));
    if (input->pump == 0) {
        close(data[0]);
        close(control[1]);
        pump(input->spool, data[1], control[0]);
    }
    close(data[1]);
    close(control[0]);
    input->file = data[0];
    input->control = control[1];
    return true;
}

void input_end_run(struct input *input)
{
    if (input->file >= 0)
        close(input->file);
    if (input->control >= 0) {
        close(input->control);
        waitpid(input->pump, NULL, 0);
    }
    input->file = input->control = -1;
}

void input_close(struct input *input)
{
    if (input->spool >= 0)
        close(input->spool);
}
