/* Pins the entropy that compiled code seeds its generators with, and leaves that of keys and names alone. */
#include "pins.h"
#include "probes/system/system.h"
#include "runtime/hooks.h"
#include "runtime/stacks.h"
#include "runtime/symbols.h"
#include "util/hash.h"
#include "util/patterns.h"

#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <link.h>
#include <pthread.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <time.h>
#include <unistd.h>

enum {
    LONGEST_SEED = 8, /* keys and uuids are longer */
    DEVICE_BYTES = 4 << 20,
    DOUBLE_BITS = 53,
    /* In a container, a smaller one could well equal a seed that someone chose. */
    LEAST_PID = 256,
    CLOCK_SEED = 1000003
};

enum owner {
    OWNER_OTHER,
    OWNER_NETWORKED_PROGRAM,
    OWNER_USER,
    OWNER_SAMPLER
};

/* Libraries that want entropy only to sample with. */
static const char *const samplers[] = {"libllama.so*", "libwhisper*", "libgfortran*", "_sentencepiece*",
                                       "libsentencepiece*"};

static const char *const not_the_users[] = {"/bin/*",
                                            "/sbin/*",
                                            "/lib*",
                                            "/usr/bin/*",
                                            "/usr/sbin/*",
                                            "/usr/lib*",
                                            "*/site-packages/*",
                                            "*/dist-packages/*",
                                            "*/lib-dynload/*",
                                            "*crypt*.so*",
                                            "*sodium*.so*",
                                            "*tls*.so*",
                                            "*/libnettle*",
                                            "*/libfreebl*",
                                            "*/libuuid*",
                                            "*/libndbisect*"};

static time_t started;

static bool has_symbol(const struct link_map *object, const char *name)
{
    uintptr_t names = 0, size = 0;
    for (const Elf64_Dyn *entry = object->l_ld; entry && entry->d_tag != DT_NULL; entry++) {
        if (entry->d_tag == DT_STRTAB)
            names = entry->d_un.d_ptr + (entry->d_un.d_ptr < object->l_addr ? object->l_addr : 0);
        else if (entry->d_tag == DT_STRSZ)
            size = entry->d_un.d_val;
    }
    return names && memmem((const void *)names, size, name, strlen(name) + 1);
}

static enum owner find_owner(const struct link_map *object)
{
    char program[PATH_MAX] = "";
    const char *path = *object->l_name ? object->l_name : program;
    if (path == program && readlink("/proc/self/exe", program, sizeof program - 1) < 0)
        return OWNER_OTHER;
    if (MATCHES_ANY(samplers, basename(path)))
        return OWNER_SAMPLER;
    if (MATCHES_ANY(not_the_users, path) || has_symbol(object, "Py_Initialize"))
        return OWNER_OTHER;
    /* Code that opens sockets may hold a TLS library, or name its peers. */
    if (has_symbol(object, "socket"))
        return path == program ? OWNER_NETWORKED_PROGRAM : OWNER_OTHER;
    return OWNER_USER;
}

static enum owner owner_of(const struct link_map *object)
{
    static _Thread_local const struct link_map *last;
    static _Thread_local enum owner owner;
    if (object != last) {
        int saved_errno = errno;
        last = object;
        owner = object ? find_owner(object) : OWNER_OTHER;
        errno = saved_errno;
    }
    return owner;
}

static void fill(unsigned char *bytes, size_t size, uint64_t draw)
{
    for (size_t done = 0; done < size; done += sizeof draw) {
        uint64_t word = hash_mix(draw, done);
        memcpy(bytes + done, &word, size - done < sizeof word ? size - done : sizeof word);
    }
}

bool pin_bytes(void *bytes, size_t size, const void *caller)
{
    enum owner owner = pinned()->entropy ? owner_of(symbols_object_at(caller)) : OWNER_OTHER;
    if (owner != OWNER_SAMPLER && (owner != OWNER_USER || size > LONGEST_SEED))
        return false;
    fill(bytes, size, pinned_draw("getrandom"));
    return true;
}

bool pin_random_device(unsigned *value, const void *caller)
{
    if (!pinned()->entropy || owner_of(symbols_object_at(caller)) == OWNER_OTHER)
        return false;
    *value = (unsigned)pinned_draw("std::random_device");
    return true;
}

static bool replace_device(int descriptor)
{
    int file = memfd_create("urandom", MFD_CLOEXEC);
    if (file < 0)
        return false;
    void *bytes = ftruncate(file, DEVICE_BYTES) == 0
                      ? mmap(NULL, DEVICE_BYTES, PROT_WRITE, MAP_SHARED, file, 0)
                      : MAP_FAILED;
    if (bytes != MAP_FAILED) {
        fill(bytes, DEVICE_BYTES, pinned_draw("/dev/urandom"));
        munmap(bytes, DEVICE_BYTES);
    }
    bool replaced = bytes != MAP_FAILED &&
                    dup3(file, descriptor, fcntl(descriptor, F_GETFD) & FD_CLOEXEC ? O_CLOEXEC : 0) >= 0;
    close(file);
    return replaced;
}

bool pin_device(const char *path, int descriptor, const void *caller)
{
    if (!pinned()->entropy || (strcmp(path, "/dev/urandom") != 0 && strcmp(path, "/dev/random") != 0))
        return false;
    int saved_errno = errno;
    const struct link_map *object = symbols_object_at(caller);
    /* An ifstream is opened by the language's library. */
    if (object && strstr(object->l_name, "c++.so"))
        object = _r_debug.r_map;
    bool replaced = owner_of(object) >= OWNER_USER && replace_device(descriptor);
    errno = saved_errno;
    return replaced;
}

struct thread_start {
    void *(*run)(void *);
    void *argument;
    uint64_t role;
};

static void *start_in_role(void *data)
{
    struct thread_start start = *(struct thread_start *)data;
    free(data);
    pinned_take_role(start.role);
    return start.run(start.argument);
}

static __typeof__(&pthread_create) _Atomic real_pthread_create;

/* A later look-up would clear the program's dlerror. */
__attribute__((constructor(101))) static void find_pthread_create(void)
{
    real_pthread_create = symbol_in(RTLD_NEXT, "pthread_create");
}

/* Threads are counted by the library that they run in, so that the size of one's pool moves no other's. */
PROBE_EXPORT int pthread_create(pthread_t *thread, const pthread_attr_t *attributes, void *(*run)(void *),
                                void *argument)
{
    if (!real_pthread_create)
        find_pthread_create();
    pthread_attr_t roomier;
    attributes = stack_with_headroom(attributes, &roomier);
    struct thread_start *start = pinned()->entropy ? malloc(sizeof *start) : NULL;
    if (!start)
        return real_pthread_create(thread, attributes, run, argument);
    const struct link_map *object = symbols_object_at((const void *)run);
    *start = (struct thread_start){run, argument, pinned_draw(object ? basename(object->l_name) : "")};
    int failure = real_pthread_create(thread, attributes, start_in_role, start);
    if (failure)
        free(start);
    return failure;
}

/* Behind PyTorch's default generators and torch.seed(). */
static uint64_t torch_entropy(bool for_gpu)
{
    const struct binding *binding = hook_binding();
    if (!pinned()->entropy)
        return HOOK_REAL(binding, torch_entropy)(for_gpu);
    return pinned_draw(for_gpu ? "torch.cuda" : "torch") >> (sizeof(uint64_t) * CHAR_BIT - DOUBLE_BITS);
}

HOOK_PIN(_ZN3c106detail25getNonDeterministicRandomEb, torch_entropy);

void pin_clock_start(void)
{
    started = time(NULL);
}

uint64_t pin_seed(uint64_t seed)
{
    if (!pinned()->clock)
        return seed;
    if (seed >= LEAST_PID && seed == (uint64_t)getpid())
        return (uint32_t)hash_mix(CLOCK_SEED, pinned_role()) >> 1;
    time_t now = time(NULL);
    return seed_is_the_time(seed, started && started < now ? (uint64_t)(now - started) : 0) ? CLOCK_SEED
                                                                                            : seed;
}

static void torch_seed(void *generator, uint64_t seed)
{
    const struct binding *binding = hook_binding();
    HOOK_REAL(binding, torch_seed)(generator, pin_seed(seed));
}

HOOK_PIN(_ZN2at16CPUGeneratorImpl16set_current_seedEm, torch_seed);
HOOK_PIN(_ZN2at17CUDAGeneratorImpl16set_current_seedEm, torch_seed);
