#include "lines/frames.h"

#include "util/hash.h"
#include "util/text.h"

#include <ctype.h>
#include <fnmatch.h>
#include <stdio.h>

#define LAUNCH_STUB "__device_stub_"

static const char *const library_files[] = {
    "/usr/include/*",    "*/include/c++/*",    "*/lib/gcc/*",      "*/lib/clang/*",
    "*/site-packages/*", "*/include/cuda*",    "*/include/crt/*",  "*/include/cub/*",
    "*/include/cccl/*",  "*/include/thrust/*", "*.cudafe1.stub.c", "*/include/eigen3/*",
};

static const char *const cuda_runtime[] = {"cuda[A-Z]*", "__cuda*", "libcudart_static_*", "cudart::*"};

static bool matches(const char *text, const char *const *patterns, size_t count)
{
    for (size_t i = 0; text && i < count; i++)
        if (fnmatch(patterns[i], text, 0) == 0)
            return true;
    return false;
}

bool frames_in_library(const char *file)
{
    return matches(file, library_files, COUNT_OF(library_files));
}

static bool has_user_line(const struct frame *frame)
{
    return frame->line > 0 && !frames_in_library(frame->file);
}

static bool is_stub(const struct frame *frame)
{
    return frame->function && strstr(frame->function, LAUNCH_STUB);
}

/* nvcc gives a kernel a host function of its name, which calls the stub unless it has jumped there. */
static bool is_kernel_of(const struct frame *frame, const struct frame *stub)
{
    if (!frame->function)
        return false;
    const char *end = frame->function + strcspn(frame->function, "<"), *start = end;
    while (start > frame->function && (isalnum((unsigned char)start[-1]) || start[-1] == '_'))
        start--;
    char mangled[256], wrapped[256];
    int length = (int)(end - start);
    snprintf(mangled, sizeof mangled, "%d%.*s", length, length, start);
    snprintf(wrapped, sizeof wrapped, LAUNCH_STUB "%.*s<", length, start);
    return strstr(stub->function, mangled) || strstr(stub->function, wrapped);
}

/* How many frames are the CUDA runtime, which is linked into the program, or nvcc's code around a launch. */
static int count_hidden(const struct frame *stack, int count)
{
    int hidden = 0;
    for (int i = 0; i < count; i++) {
        const struct frame *frame = &stack[i];
        if (is_stub(frame) || (i > 0 && is_stub(frame - 1) && is_kernel_of(frame, frame - 1)) ||
            strcmp(basename(frame->file), "ndbisect.h") == 0 ||
            (!has_user_line(frame) && matches(frame->function, cuda_runtime, COUNT_OF(cuda_runtime))))
            hidden = i + 1;
        else if (has_user_line(frame))
            break;
    }
    return hidden < count ? hidden : 0;
}

/* gfortran calls the main program from a main of its own. */
static bool is_fortran_start(const struct frame *frame)
{
    const char *suffix = strrchr(basename(frame->file), '.');
    return texts_equal(frame->function, "main") && suffix && tolower((unsigned char)suffix[1]) == 'f';
}

/* Where some of the stack has lines, code without them is taken for a library's. */
void frames_select(const struct frame *stack, int count, struct call_site *site)
{
    int first = count_hidden(stack, count), users = 0;
    bool has_lines = false;
    for (int i = first; i < count; i++)
        has_lines |= has_user_line(&stack[i]);
    for (int i = first; i < count && users < CALL_SITE_MAX_FRAMES - 1; i++) {
        bool user = has_lines ? has_user_line(&stack[i]) : stack[i].line == 0;
        if (i > first && (!user || is_fortran_start(&stack[i])))
            continue;
        struct frame *frame = &site->frames[site->frame_count++];
        frame->file = stack[i].file;
        frame->function = stack[i].function;
        frame->line = stack[i].line;
        frame->offset = stack[i].offset;
        frame->user = user;
        users += user;
    }
}
