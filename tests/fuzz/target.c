/* Runs the whole command, in this process, on the two traces that a script describes. */
#include "tests/fuzz/script.h"

#include "util/hash.h"
#include "util/tree.h"

#include <jansson.h>
#include <limits.h>
#include <stdlib.h>
#include <unistd.h>

/* The linker's --wrap gives these names to our main function, and to the command's. */
int fuzzer_main(int count, char **words) __asm__("__wrap_main");
int command_main(int count, char **words) __asm__("__real_main");

enum {
    MOST_WORDS = 10
};

/* make_seeds.py knows how many there are. */
static const struct invocation {
    const char *memory; /* NDBISECT_DIFF_MEMORY; a tiny one makes `diff` stream */
    const char *words;
} invocations[] = {
    {"", "diff a b"},
    {"", "diff a b --json"},
    {"", "diff a b --html page"},
    {"0", "diff a b"},
    {"0.01", "diff b a --json"},
    {"", "diff b a --tolerance 1e-3 --html page --json"},
    {"0", "diff a b --tolerance 1e-3 --steps 2 --json"},
    {"", "diff a b --steps 1 --attempt 1"},
    {"", "diff a b --resumed"},
    {"", "diff a b --resumed-at 1 --json"},
    {"", "diff a:cold a:warm --html page"},
    {"", "diff a:cold b --json"},
    {"", "explain a b --plan"},
    {"", "show a"},
    {"", "show a --ops"},
    {"", "show b --ops --json"},
};

static char scratch[PATH_MAX];

static void require(bool condition, const char *failure)
{
    if (!condition) {
        fprintf(stderr, "fuzz_reader: %s\n", failure);
        abort();
    }
}

static void check_output(const char *output, size_t size, bool is_json)
{
    for (size_t i = 0; i < size; i++)
        require((unsigned char)output[i] >= ' ' || output[i] == '\n', "a control character was printed");
    json_t *json = is_json ? json_loadb(output, size, JSON_DECODE_INT_AS_REAL | JSON_ALLOW_NUL, NULL) : NULL;
    require(!is_json || json_is_object(json), "the output is not one JSON object");
    json_decref(json);
}

static void run_command(const struct invocation *invocation)
{
    char *line = strdup(invocation->words), *words[MOST_WORDS] = {"ndbisect"}, *rest = line, *output,
         *messages;
    int count = 1;
    while (rest)
        words[count++] = strsep(&rest, " ");
    setenv("NDBISECT_DIFF_MEMORY", invocation->memory, 1);
    optind = 0;
    size_t output_size, messages_size;
    FILE *streams[] = {stdout, stderr};
    stdout = open_memstream(&output, &output_size);
    stderr = open_memstream(&messages, &messages_size);
    int status = command_main(count, words);
    fclose(stdout);
    fclose(stderr);
    stdout = streams[0];
    stderr = streams[1];
    require(status >= 0 && status <= 2, "the exit status is not 0, 1 or 2");
    require(output_size + messages_size > 0, "nothing was said");
    check_output(output, output_size, strstr(invocation->words, "--json"));
    check_output(messages, messages_size, false);
    free(output);
    free(messages);
    free(line);
}

static void remove_scratch(void)
{
    tree_remove(scratch);
}

int LLVMFuzzerTestOneInput(const uint8_t *script, size_t size)
{
    char home[PATH_MAX];
    require(getcwd(home, sizeof home) && chdir(scratch) == 0, "the scratch directory is gone");
    script_build(script, size, 1, "a");
    script_build(script, size, 2, "b");
    run_command(&invocations[size ? script[0] % COUNT_OF(invocations) : 0]);
    tree_remove("a");
    tree_remove("b");
    require(chdir(home) == 0, "the working directory is gone");
    return 0;
}

int fuzzer_main(int count, char **words)
{
    snprintf(scratch, sizeof scratch, "%s/ndbisect-fuzz-XXXXXX",
             getenv("TMPDIR") ? getenv("TMPDIR") : "/tmp");
    require(mkdtemp(scratch), "cannot make a scratch directory");
    atexit(remove_scratch);
    /* No trace may lead to the user's own recipes. */
    setenv("XDG_STATE_HOME", scratch, 1);
    return LLVMFuzzerRunDriver(&count, &words, LLVMFuzzerTestOneInput);
}
