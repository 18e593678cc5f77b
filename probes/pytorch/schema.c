/* A description reads:
 *     name: aten::add.out
 *     schema: aten::add.out(Tensor self, Tensor other, *, Scalar alpha=1, Tensor(a!) out) -> Tensor(a!)
 *     CPU: registered at ...
 */
#include "probes/pytorch/schema.h"

#include <stdlib.h>
#include <string.h>

/* What the parameters on one side of the arrow have in common. */
struct summary {
    bool tensors, writes, aliases;
};

/* The first of `stops` that is outside brackets and quotes, or the end of the text. */
static char *find_outside(char *text, const char *stops)
{
    int depth = 0;
    bool quoted = false;
    for (; *text; text++) {
        if (quoted && *text == '\\' && text[1])
            text++;
        else if (*text == '"')
            quoted = !quoted;
        else if (quoted)
            continue;
        else if (depth == 0 && strchr(stops, *text))
            break;
        else
            depth += (*text == '(' || *text == '[') - (*text == ')' || *text == ']');
    }
    return text;
}

/* Ends `text` at the first of `stops`, and returns what follows. */
static char *cut(char *text, const char *stops)
{
    char *end = find_outside(text, stops);
    if (*end)
        *end++ = '\0';
    return end + strspn(end, " ");
}

static struct parameter *new_parameters(const char *list)
{
    size_t most = 1;
    for (; *list; list++)
        most += *list == ',';
    return calloc(most, sizeof(struct parameter));
}

static struct summary read_arguments(struct torch_operator *op, char *list)
{
    struct summary summary = {0};
    bool keywords = false;
    while (*list) {
        char *type = list;
        list = cut(type, ",");
        if (strcmp(type, "*") == 0 || strcmp(type, "...") == 0) {
            keywords = true;
            continue;
        }
        char *name = cut(type, " ");
        cut(name, "=");
        enum use use = USE_READ;
        if (strchr(type, '!'))
            use = keywords || strcmp(name, "out") == 0 ? USE_OVERWRITE : USE_UPDATE;
        if (strncmp(type, "Generator", strlen("Generator")) == 0)
            op->generator = op->argument_count;
        summary.tensors |= strstr(type, "Tensor") != NULL;
        summary.writes |= use != USE_READ;
        op->arguments[op->argument_count++] = (struct parameter){name, use};
    }
    return summary;
}

/* A result that is an argument, or a view of one, is not an output in its own right. */
static struct summary read_results(struct torch_operator *op, char *list)
{
    struct summary summary = {0};
    while (*list) {
        char *type = list;
        list = cut(type, ",");
        const char *name = cut(type, " ");
        if (strcmp(type, "...") == 0)
            continue;
        bool aliases = strstr(type, "Tensor(") || strstr(type, "](");
        summary.aliases |= aliases;
        summary.tensors |= !aliases && (strstr(type, "Tensor") || strstr(type, ".classes."));
        op->results[op->result_count++] =
            (struct parameter){*name ? name : "result", aliases ? USE_IGNORE : USE_OVERWRITE};
    }
    return summary;
}

static bool has_kernel(const char *description, const char *line_start)
{
    const char *line = strstr(description, line_start);
    if (!line)
        return false;
    const char *fallthrough = strstr(line, "[ fallthrough");
    return !fallthrough || fallthrough > strchrnul(line + 1, '\n');
}

/* Outside ATen, a "composite" is often a kernel that was registered without naming a device. */
static void choose_treatment(struct torch_operator *op, const char *description, struct summary arguments,
                             struct summary results)
{
    bool aten = strncmp(op->name, "aten::", strlen("aten::")) == 0;
    if (aten && strstr(description, "/RegisterSchema.cpp:"))
        op->traits |= TRAIT_BUILT_IN;
    if (arguments.writes)
        op->traits |= TRAIT_WRITES;
    if (has_kernel(description, "\nAutocastCPU:"))
        op->traits |= TRAIT_AUTOCAST;
    if (has_kernel(description, "\nAutocastCUDA:"))
        op->traits |= TRAIT_GPU_AUTOCAST;
    if (has_kernel(description, "\nCUDA:"))
        op->traits |= TRAIT_GPU_KERNEL;
    if (aten && has_kernel(description, "\nCompositeImplicitAutograd[alias]:") &&
        !has_kernel(description, "\nCPU:"))
        op->treatment = TREAT_COMPOSITE;
    else if (arguments.writes || results.tensors)
        op->treatment = TREAT_RECORD;
    else if (aten || results.aliases || !arguments.tensors)
        op->treatment = TREAT_SKIP;
    else
        op->kind = OP_EXPORT;
}

bool schema_describe(struct torch_operator *op, const char *description)
{
    const char *line = strstr(description, "\nschema: ");
    const char *open = line ? strchr(line, '(') : NULL;
    /* The parameters' names point into this copy. */
    char *arguments = open ? strndup(open + 1, strcspn(open + 1, "\n")) : NULL;
    if (!arguments)
        return false;
    char *results = cut(cut(arguments, ")"), " ");
    if (*results == '(' && *find_outside(results + 1, ")") && !find_outside(results + 1, ")")[1])
        cut(++results, ")");

    op->generator = -1;
    op->arguments = new_parameters(arguments);
    op->results = new_parameters(results);
    if (!op->arguments || !op->results) {
        free(op->arguments);
        free(op->results);
        free(arguments);
        return false;
    }
    struct summary argument_summary = read_arguments(op, arguments);
    choose_treatment(op, description, argument_summary, read_results(op, results));
    return true; // NOLINT(clang-analyzer-unix.Malloc): operators are never freed
}
