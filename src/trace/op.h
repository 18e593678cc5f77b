/* The words in which probes describe an op and readers get it back. Traces store these numbers: only ever
 * append. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

enum phase {
    PHASE_NONE,
    PHASE_FORWARD,
    PHASE_BACKWARD,
    PHASE_OPTIMIZER,
    PHASE_COUNT
};

enum op_kind {
    OP_COMPUTE,    /* its outputs are a function of its inputs */
    OP_ALLOCATE,   /* makes a buffer that nothing has written yet */
    OP_IMPORT,     /* wraps memory that was filled outside the framework, or hands over a batch */
    OP_EXPORT,     /* hands a value to the program, which may branch on it or print it */
    OP_COLLECTIVE, /* its outputs also depend on the inputs of the same op on other ranks or replicas */
    OP_REPLAYED,   /* run inside the compiled function that follows, or beside it: evidence, and no event */
    OP_KIND_COUNT
};

/* The name of an argument that a send and its receive have in common, and no other pair of ranks has. */
#define ROUTE_ARGUMENT "route"

/* The name of a parallel region, which is recorded like an op but has no operands, and is only evidence. */
#define REGION_NAME "omp parallel"

/* A region that Inductor has compiled. */
#define COMPILED_REGION_NAME "inductor::CompiledFxGraph"

/* Evidence about a compiled region: what a generated kernel reads, and then one for each thing that it
 * writes. */
#define GENERATED_KERNEL_NAME "inductor::kernel"

/* The op that ndbisect.h records an array as. Its one operand has the name that the program gave. */
#define RECORD_OP_NAME "ndbisect_record"

enum operand_role {
    ROLE_TENSOR,
    ROLE_ARGUMENT,  /* a number, a list of numbers or a text, passed by value */
    ROLE_GENERATOR, /* a random generator: the digest's high half is its seed, the low half its position */
    ROLE_COUNT
};

/* An operand is read unless it is OPERAND_WRITTEN. What an op updates in place is two operands. */
enum operand_flag {
    OPERAND_WRITTEN = 1 << 0,
    OPERAND_FRESH = 1 << 1, /* the first use of a new allocation: earlier uses of its storage key are void */
    OPERAND_UNCOVERED = 1 << 2, /* its values matter, but could not be hashed */
    OPERAND_SHAPE_ONLY =
        1 << 3, /* no digest is due: the op uses its shape alone, or leaves the values as they are */
    OPERAND_PENDING = 1 << 4, /* written after the op returns: whoever reads it next has its digest */
    OPERAND_UNHASHED =
        1 << 5, /* a large input of which the op reads little: it stands for what last wrote it */
    OPERAND_WEIGHT = 1 << 6, /* a trainable weight */
    OPERAND_LOSS = 1 << 7,   /* the value that a backward pass starts from */
    /* All of an allocation that a kernel has a pointer into: it may use any part, or none. Unless the pointer
     * is known to be const, it is read and then written, and equal digests mean that it was only read. */
    OPERAND_INFERRED = 1 << 8,
    OPERAND_KEY = 1 << 9, /* the op makes random numbers of it */
    OPERAND_FLAGS = (1 << 10) - 1
};

enum {
    OPERAND_NO_DIGEST = OPERAND_UNCOVERED | OPERAND_SHAPE_ONLY | OPERAND_PENDING | OPERAND_UNHASHED,
    CALL_SITE_MAX_FRAMES = 5,
    CALL_SITE_MAX_ADDRESSES = 16,
    OP_MAX_CHILDREN = 32,
    STREAM_MAX_UNORDERED = 8
};

struct frame {
    const char *file; /* relative to the working directory or to the packages' folder, where it lies in one */
    const char *function;
    int line;
    bool user; /* the user's code, not a library's */
    /* Not 0 for compiled code without source lines: `file` is then the module, and `function` the symbol. */
    uint64_t offset;
};

/* An instruction of the program or of one of its libraries. */
struct code_address {
    const char *module; /* its path */
    const char *build;  /* see util/build_id.h */
    uint64_t offset;    /* the address as the module's file has it */
};

/* Where in the program an op was called: the innermost library frame, if the call came from one, then the
 * user's frames from the inside out. */
struct call_site {
    const char *layer; /* such as "model.blocks.3.attn"; NULL outside every layer */
    int frame_count;
    struct frame frames[CALL_SITE_MAX_FRAMES];
    /* Compiled code is recorded as these, from the inside out. The command replaces them by frames. */
    int address_count;
    const struct code_address *addresses;
};

enum child_kind {
    CHILD_CALL,        /* into a library */
    CHILD_KERNEL,      /* launched by the op itself */
    CHILD_CALL_KERNEL, /* launched by the last call before it */
    CHILD_KIND_COUNT
};

/* Something that ran inside an op. */
struct child {
    const char *name;     /* a kernel's is its symbol */
    const char *settings; /* "key=value key=value", or NULL */
    enum child_kind kind;
};

/* Where an op ran on a GPU, and what it did not wait for. */
struct stream_place {
    uint32_t stream; /* numbered from 1 within the process */
    uint32_t device;
    uint32_t unordered_count;
    /* That stream's ops from the order `since` on, as far as this op, are not known to finish before it
     * starts. A stream that is not listed is taken to be waited for. */
    struct unordered {
        uint32_t stream;
        uint64_t since;
    } unordered[STREAM_MAX_UNORDERED];
};

/* Any text but `name` may be NULL. */
struct op_info {
    const char *name;    /* the framework's name for the op's type */
    const char *kernel;  /* the backend op inside it */
    const char *node;    /* in a graph that runs in no fixed order, the name by which runs can be matched */
    const char *forward; /* for a backward op, the op whose gradient it computes */
    const char *mode;    /* the numeric settings in force, as "key=value key=value" */
    const char *gap;     /* why an operand is OPERAND_UNCOVERED, as a noun phrase: "a sparse tensor" */
    const struct call_site *site;
    enum op_kind kind;
    enum phase phase;
    int replica;     /* within this process; 0 if it has one */
    int child_count; /* the runtime fills these in: see runtime/device.h */
    const struct child *children;
};
