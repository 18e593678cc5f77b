/* The probe that gives ops their place in compiled code. It records addresses; the command finds their lines.
 */
#include "native.h"

#include "modules.h"
#include "probes/python/cache.h"
#include "probes/python/intern.h"
#include "readable.h"
#include "rules.h"
#include "runtime/probe.h"
#include "runtime/symbols.h"

#include <errno.h>
#include <string.h>

enum {
    MAX_DEPTH = 96,
    KNOWN_PAGES = 32
};

struct registers {
    uintptr_t pc; /* within the instruction, so a return address less one */
    uintptr_t sp, fp;
};

struct stack {
    int count;
    uint64_t key;
    struct {
        const struct module *module;
        uintptr_t address;
    } frames[CALL_SITE_MAX_ADDRESSES];
};

static _Thread_local struct walker {
    bool busy;
    uintptr_t readable_pages[KNOWN_PAGES];
} walker;

/* Hand-written assembly and coroutines can have wrong rules, so the kernel tries each page first. */
static bool read_word(struct walker *thread, uintptr_t address, uintptr_t *word)
{
    uintptr_t page = address / PAGE_BYTES, *known = &thread->readable_pages[page % KNOWN_PAGES];
    if (page == 0 || address % sizeof *word || (*known != page && !page_is_readable(page)))
        return false;
    *known = page;
    *word = *(const uintptr_t *)address;
    return true;
}

static const struct rule *find_rule(const struct module *module, uintptr_t address)
{
    uint64_t key = cache_mix(cache_mix(CACHE_RULE, (uintptr_t)module), address);
    const struct rule *rule = cache_get(key);
    if (!rule) {
        struct rule found = rule_at(module->frame_index, address);
        cache_put(key, rule = intern_bytes(&found, sizeof found, NULL));
    }
    return rule;
}

static bool step_out(struct walker *thread, const struct rule *rule, struct registers *at)
{
    if (!rule || rule->base == BASE_UNKNOWN)
        return false;
    uintptr_t base = (rule->base == BASE_SP ? at->sp : at->fp) + (uintptr_t)rule->offset;
    if ((rule->base == BASE_BEHIND_FP && !read_word(thread, base, &base)) || base <= at->sp ||
        !read_word(thread, base - sizeof base, &at->pc))
        return false;
    at->pc--;
    at->sp = base;
    if (rule->saved == SAVED_LOST)
        at->fp = 0;
    return rule->saved == SAVED_NOWHERE || rule->saved == SAVED_LOST ||
           read_word(thread, (rule->saved == SAVED_AT_BASE ? base : at->fp) + (uintptr_t)rule->saved_offset,
                     &at->fp);
}

static inline __attribute__((always_inline)) struct registers registers_here(void)
{
    struct registers at;
    __asm__ volatile("movq %%rbp, %0\nmovq %%rsp, %1\nleaq 0(%%rip), %2"
                     : "=a"(at.fp), "=c"(at.sp), "=d"(at.pc));
    return at;
}

/* Without the cache, which a signal may have interrupted. */
enum nesting native_nesting_in(const void *const *slot)
{
    int saved_errno = errno;
    struct registers at = registers_here();
    bool followed = true, in_hook = false;
    while (followed && at.sp <= (uintptr_t)slot) {
        const struct module *module = module_at(at.pc);
        const struct rule rule = rule_at(module ? module->frame_index : NULL, at.pc);
        in_hook = symbol_is_ours((const void *)at.pc);
        followed = step_out(&walker, &rule, &at);
    }
    errno = saved_errno;
    if (!followed)
        return NESTING_UNSURE;
    return in_hook && at.sp == (uintptr_t)(slot + 1) ? NESTING_INSIDE : NESTING_NONE;
}

static void add_frame(struct stack *stack, const struct module *module, uintptr_t address)
{
    stack->frames[stack->count].module = module;
    stack->frames[stack->count++].address = address;
    stack->key = cache_mix(cache_mix(stack->key, (uintptr_t)module), address);
}

/* Stops at a library that called the user's code back: what lies beyond depends on the thread that it chose.
 */
static void walk(struct walker *thread, struct stack *stack)
{
    struct registers at = registers_here();
    const struct module *module = NULL;
    bool reached_user = false;
    for (int depth = 0; depth < MAX_DEPTH && stack->count < CALL_SITE_MAX_ADDRESSES; depth++) {
        if (!module || at.pc < module->start || at.pc >= module->end)
            module = module_at(at.pc);
        if (!module || (reached_user && !module->path))
            return;
        reached_user = module->path != NULL;
        /* The outermost frame is the C library's start-up code, even in the program. */
        const struct rule *rule = find_rule(module, at.pc);
        if (reached_user && !(rule && rule->outermost))
            add_frame(stack, module, at.pc);
        if (!step_out(thread, rule, &at))
            return;
    }
}

static const struct call_site *make_site(const struct stack *stack)
{
    struct code_address addresses[CALL_SITE_MAX_ADDRESSES];
    /* Recursion can make any number of stacks. */
    int count = intern_scarce() ? 1 : stack->count;
    for (int i = 0; i < count; i++) {
        const struct module *module = stack->frames[i].module;
        addresses[i] =
            (struct code_address){module->path, module->build, stack->frames[i].address - module->bias};
    }
    struct call_site site;
    memset(&site, 0, sizeof site);
    site.address_count = count;
    site.addresses = intern_bytes(addresses, (size_t)count * sizeof *addresses, NULL);
    modules_note_builds();
    return site.addresses ? intern_bytes(&site, sizeof site, NULL) : NULL;
}

static const struct call_site *find_site(const void *function)
{
    struct walker *thread = &walker;
    if (!probe_recording() || thread->busy)
        return NULL;
    int saved_errno = errno;
    thread->busy = true;
    struct stack stack;
    stack.count = 0;
    stack.key = CACHE_NATIVE_SITE;
    const struct module *module = function ? module_at((uintptr_t)function) : NULL;
    if (module && module->path)
        add_frame(&stack, module, (uintptr_t)function);
    walk(thread, &stack);
    const struct call_site *site = stack.count ? cache_get(stack.key) : NULL;
    if (stack.count && !site)
        cache_put(stack.key, site = make_site(&stack));
    thread->busy = false;
    errno = saved_errno;
    return site;
}

const struct call_site *native_site_at(const void *function)
{
    const struct call_site *site = find_site(function);
    return site ? call_site_in_scope(site) : NULL;
}

const struct call_site *native_site_first(const void *caller)
{
    int saved_errno = errno;
    const struct module *module = probe_recording() ? module_at((uintptr_t)caller) : NULL;
    errno = saved_errno;
    return module && module->path ? native_site_at(NULL) : call_site_here(false);
}

static const struct call_site *site_here(void)
{
    return find_site(NULL);
}

const struct probe native_probe = {.name = "native", .load = modules_load, .native_site_here = site_here};
