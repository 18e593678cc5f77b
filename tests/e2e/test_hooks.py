"""The dynamic linker gives a traced program the answers that it gives an untraced one."""

import pytest

# Every build interposes this, with or without the CUDA toolkit.
HOOKED = "cuDevicePrimaryCtxRetain"
PRELUDE = f"""
#define _GNU_SOURCE
#include <dlfcn.h>
#include <stdio.h>
#define HOOKED {HOOKED}
#define NAME "{HOOKED}"
typedef int function(void **, int);
function HOOKED;
static inline int call(function *address) {{ void *context; return address ? address(&context, 0) : -1; }}
"""


@pytest.fixture
def compile_c(nd):
    def run(name, source, *flags):
        shared = ["-shared", "-fPIC", f"-Wl,-soname,{name}"] if ".so" in name else []
        (nd.folder / "source.c").write_text(PRELUDE + source)
        nd.execute("cc", "-O2", *shared, "-o", name, "source.c", *flags, "-Wl,-rpath,$ORIGIN")

    return run


def library(status):
    return f"int HOOKED(void **context, int device) {{ return {status}; }}"


def same_output(nd, **options):
    untraced = nd.execute("./main", **options).stdout
    assert nd.trace("./main", **options).stdout == untraced
    return untraced.split()


def test_a_library_that_is_absent_stays_absent(nd, compile_c):
    source = """int main(void) {
        void *handles[] = {RTLD_DEFAULT, RTLD_NEXT, dlopen(NULL, RTLD_NOW), dlopen("libm.so.6", RTLD_NOW)};
        for (int i = 0; i < 4; i++) {
            void *found = dlsym(handles[i], NAME);
            printf("%d%d ", found != NULL, dlerror() != NULL);
        }
    }"""
    compile_c("main", source)
    assert same_output(nd) == ["01"] * 4


def test_each_handle_and_each_caller_gets_its_own_library(nd, compile_c):
    for status in 12, 13:
        compile_c(f"libthing.so.{status}", library(status))
        plugin = """int direct(void) { void *context; return HOOKED(&context, 0) + 100; }
                    int by_default(void) { return call(dlsym(RTLD_DEFAULT, NAME)) + 200; }"""
        compile_c(f"plugin{status}.so", plugin, f"./libthing.so.{status}")
    source = """int main(void) {
        void *plugins[] = {dlopen("./plugin12.so", RTLD_LAZY), dlopen("./plugin13.so", RTLD_LAZY)};
        for (int i = 0; i < 4; i++) {
            int (*direct)(void) = dlsym(plugins[i % 2], "direct");
            int (*by_default)(void) = dlsym(plugins[i % 2], "by_default");
            printf("%d %d %d ", direct(), by_default(), call(dlsym(plugins[i % 2], NAME)));
        }
        printf("%d ", dlerror() != NULL);
        printf("%d", call(dlsym(RTLD_DEFAULT, NAME)));
    }"""
    compile_c("main", source)
    assert same_output(nd) == ["112", "212", "12", "113", "213", "13"] * 2 + ["0", "-1"]


def test_a_tail_call_from_a_private_library_arrives(nd, compile_c):
    compile_c("libthing.so", library(12))
    compile_c("plugin.so", "int on(void **a, int b) { return HOOKED(a, b); }", "./libthing.so")
    compile_c("main", 'int main(void) { printf("%d", call(dlsym(dlopen("./plugin.so", RTLD_NOW), "on"))); }')
    assert same_output(nd) == ["12"]


def test_another_preload_keeps_its_place_in_the_chain(nd, compile_c):
    compile_c("libthing.so", library(12) + "int unhooked(void **a, int b) { return 7; }")
    source = """int HOOKED(void **a, int b) { return call(dlsym(RTLD_NEXT, NAME)) + 100; }
                int unhooked(void **a, int b) { return call(dlsym(RTLD_NEXT, "unhooked")) + 100; }"""
    compile_c("other.so", source)
    source = """function unhooked;
        int main(void) { printf("%d %d %d", call(HOOKED), call(dlsym(RTLD_NEXT, NAME)), call(unhooked)); }"""
    compile_c("main", source, "./libthing.so")
    env = {"LD_PRELOAD": str(nd.folder / "other.so"), "ASAN_OPTIONS": "verify_asan_link_order=0"}
    assert same_output(nd, env=env) == ["112", "112", "107"]


@pytest.mark.parametrize("hash_style", ["gnu", "sysv"])
def test_weak_references_in_libraries_that_are_loaded_later(nd, compile_c, hash_style):
    plugin = f"""
        #pragma weak {HOOKED}
        __attribute__((constructor)) static void start(void) {{ printf("%d ", call(HOOKED)); }}"""
    compile_c("libthing.so", library(12), f"-Wl,--hash-style={hash_style}")
    compile_c("alone.so", plugin)
    compile_c("provided.so", plugin, "-Wl,--no-as-needed", "./libthing.so")
    compile_c(
        "main", 'int main(void) { dlopen("./alone.so", RTLD_LAZY); dlopen("./provided.so", RTLD_LAZY); }'
    )
    assert same_output(nd) == ["-1", "12"]


def test_a_weak_reference_is_null_unless_the_library_is_there(nd, compile_c):
    source = '#pragma weak cuDevicePrimaryCtxRetain\nint main(void) { printf("%d", call(HOOKED)); }'
    compile_c("main", source)
    assert same_output(nd) == ["-1"]
    compile_c("libthing.so", library(12))
    compile_c("main", source, "-Wl,--no-as-needed", "./libthing.so")
    assert same_output(nd) == ["12"]
