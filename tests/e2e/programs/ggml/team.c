/* Computes on as many threads as the argument says. Prints how many read an array that no node looks at. */
#include <ggml-alloc.h>
#include <ggml-backend.h>
#include <ggml-cpu.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

enum {
    COUNT = 1 << 20,
    PAGE = 4096,
    WIDTH = 1000,
    TOKENS = 67,
    MOST_PAUSES = 20000
};

static _Alignas(PAGE) int32_t large[COUNT];
static atomic_int readers;
static int threads;

/* Waits for the others, so that it cannot do their share. */
static void note_reader(int number, siginfo_t *fault, void *context)
{
    static _Thread_local int seen;
    (void)number, (void)context;
    if (!seen++) {
        readers++;
        for (int i = 0; i < MOST_PAUSES && readers < threads; i++)
            usleep(1000);
    }
    mprotect((char *)fault->si_addr - (uintptr_t)fault->si_addr % PAGE, PAGE, PROT_READ);
}

static void ignore(struct ggml_tensor *output, const struct ggml_tensor *first,
                   const struct ggml_tensor *second, int member, int size, void *data)
{
    (void)first, (void)second, (void)size, (void)data;
    if (member == 0)
        *(float *)output->data = 0;
}

int main(int count, char **words)
{
    threads = atoi(words[count - 1]);
    struct ggml_context *model = ggml_init((struct ggml_init_params){1 << 16, NULL, true});
    struct ggml_context *context = ggml_init((struct ggml_init_params){16 << 20, NULL, false});
    struct ggml_tensor *table = ggml_new_tensor_2d(model, GGML_TYPE_F32, WIDTH, TOKENS);
    ggml_backend_buffer_set_usage(
        ggml_backend_alloc_ctx_tensors_from_buft(model, ggml_backend_cpu_buffer_type()),
        GGML_BACKEND_BUFFER_USAGE_WEIGHTS);
    struct ggml_tensor *tokens = ggml_new_tensor_1d(context, GGML_TYPE_I32, TOKENS);
    struct ggml_tensor *unread = ggml_new_tensor_1d(context, GGML_TYPE_I32, COUNT);
    unread->data = large;
    for (uint32_t i = 0; i < COUNT; i++)
        large[i] = (int32_t)(i * i);
    for (int i = 0; i < WIDTH * TOKENS; i++)
        ((float *)table->data)[i] = (float)i;
    for (int i = 0; i < TOKENS; i++)
        ((int32_t *)tokens->data)[i] = TOKENS - 1 - i;
    struct ggml_cgraph *graph = ggml_new_graph(context);
    struct ggml_tensor *sum = ggml_sum(context, ggml_sqr(context, ggml_get_rows(context, table, tokens)));
    ggml_build_forward_expand(graph, ggml_map_custom2(context, sum, unread, ignore, GGML_N_TASKS_MAX, NULL));

    sigaction(SIGSEGV, &(struct sigaction){.sa_sigaction = note_reader, .sa_flags = SA_SIGINFO}, NULL);
    mprotect(large, sizeof large, PROT_NONE);
    ggml_graph_compute_with_ctx(context, graph, threads);
    printf("readers %d\n", readers);
}
