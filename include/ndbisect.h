/* ndbisect.h: shows ndbisect the values of code that none of its probes sees. For C99 and C++11; MIT licence.
 *
 * There is nothing to link. Unless the program runs under ndbisect, these functions do nothing. Any thread
 * may call them, and they keep errno. The manual is docs/api.md. */
#ifndef NDBISECT_H
#define NDBISECT_H

#include <errno.h>
#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

/* These numbers never change. */
enum ndbisect_dtype {
    NDBISECT_BOOL = 1,
    NDBISECT_INT8 = 2,
    NDBISECT_INT16 = 3,
    NDBISECT_INT32 = 4,
    NDBISECT_INT64 = 5,
    NDBISECT_UINT8 = 6,
    NDBISECT_UINT16 = 7,
    NDBISECT_UINT32 = 8,
    NDBISECT_UINT64 = 9,
    NDBISECT_FLOAT16 = 10,
    NDBISECT_BFLOAT16 = 11,
    NDBISECT_FLOAT32 = 12,
    NDBISECT_FLOAT64 = 13,
    NDBISECT_COMPLEX64 = 15,
    NDBISECT_COMPLEX128 = 16
};

/* The ABI. Under ndbisect, confstr(NDBISECT_CONFSTR, &pointer, sizeof pointer) stores the address of this
 * table; otherwise the C library refuses the name. Later versions only append, so a member is there if
 * `version` is at least the one that added it. */
#define NDBISECT_CONFSTR 0x6e646269
#define NDBISECT_API_VERSION 2

struct ndbisect_api {
    uint64_t version;
    void (*record)(const char *name, const void *data, int dtype, int ndim, const int64_t *shape,
                   const int64_t *strides);
    void (*step)(void);
    void (*scope_begin)(const char *name);
    void (*scope_end)(void);
    void (*use_python_lines)(void); /* call it with the GIL */
    /* Version 2. `facts` is NULL, or lines of KEY=VALUE that the trace keeps with the mark. */
    void (*region_begin)(const char *name, const char *facts);
    void (*region_end)(const char *name, const char *facts);
};

#if defined(__linux__) && defined(__GNUC__)

#define NDBISECT_INLINE static inline __attribute__((always_inline, unused))
/* A jump in place of a call would hide the caller's line. */
#define NDBISECT_KEEP_FRAME() __asm__ __volatile__("")

size_t ndbisect_confstr_(int name, char *buffer, size_t size) __asm__("confstr");

NDBISECT_INLINE const struct ndbisect_api *ndbisect_api_(void)
{
    static const struct ndbisect_api untraced = {0, NULL, NULL, NULL, NULL, NULL, NULL, NULL};
    static const struct ndbisect_api *known;
    const struct ndbisect_api *api = __atomic_load_n(&known, __ATOMIC_RELAXED);
    if (!api) {
        int saved_errno = errno;
        union {
            const struct ndbisect_api *api;
            char bytes[sizeof(void *)];
        } answer = {&untraced};
        ndbisect_confstr_(NDBISECT_CONFSTR, answer.bytes, sizeof answer.bytes);
        errno = saved_errno;
        __atomic_store_n(&known, api = answer.api, __ATOMIC_RELAXED);
    }
    return api->version >= 1 ? api : NULL;
}

#else

#define NDBISECT_INLINE static inline
#define NDBISECT_KEEP_FRAME()

NDBISECT_INLINE const struct ndbisect_api *ndbisect_api_(void)
{
    return NULL;
}

#endif

/* Whether the program runs under ndbisect: for values that take work to prepare. */
NDBISECT_INLINE int ndbisect_traced(void)
{
    return ndbisect_api_() != NULL;
}

/* Hashes an array in host memory, now. `strides` count elements and may be negative; NULL means row-major. */
NDBISECT_INLINE void ndbisect_record_array(const char *name, const void *data, enum ndbisect_dtype dtype,
                                           int ndim, const int64_t *shape, const int64_t *strides)
{
    const struct ndbisect_api *api = ndbisect_api_();
    if (api) {
        api->record(name, data, dtype, ndim, shape, strides);
        NDBISECT_KEEP_FRAME();
    }
}

/* The same for `count` elements in a row. */
NDBISECT_INLINE void ndbisect_record(const char *name, const void *data, enum ndbisect_dtype dtype,
                                     int64_t count)
{
    ndbisect_record_array(name, data, dtype, 1, &count, NULL);
}

/* Says that a step has finished: a time step, an iteration, an update. */
NDBISECT_INLINE void ndbisect_step(void)
{
    const struct ndbisect_api *api = ndbisect_api_();
    if (api)
        api->step();
}

/* Until its end, the scope is the layer of this thread's ops. Scopes nest: "solver.smoother". */
NDBISECT_INLINE void ndbisect_scope_begin(const char *name)
{
    const struct ndbisect_api *api = ndbisect_api_();
    if (api)
        api->scope_begin(name);
}

NDBISECT_INLINE void ndbisect_scope_end(void)
{
    const struct ndbisect_api *api = ndbisect_api_();
    if (api)
        api->scope_end();
}

/* What all threads of this process do until the region's end can be compared on its own, as DIR:NAME. */
NDBISECT_INLINE void ndbisect_region_begin(const char *name)
{
    const struct ndbisect_api *api = ndbisect_api_();
    if (api && api->version >= 2)
        api->region_begin(name, NULL);
}

NDBISECT_INLINE void ndbisect_region_end(const char *name)
{
    const struct ndbisect_api *api = ndbisect_api_();
    if (api && api->version >= 2)
        api->region_end(name, NULL);
}

#ifdef __cplusplus
}

/* A scope that ends with its block. */
class ndbisect_scope
{
  public:
    explicit ndbisect_scope(const char *name)
    {
        ndbisect_scope_begin(name);
    }
    ~ndbisect_scope()
    {
        ndbisect_scope_end();
    }
    ndbisect_scope(const ndbisect_scope &) = delete;
    ndbisect_scope &operator=(const ndbisect_scope &) = delete;
};
#endif

#endif
