/* Builds a file of the source tree into the binary, as a string. */
#pragma once

/* The compiler does not see this dependency: include a header that meson makes from the file as well. */
#define EMBED_TEXT(symbol, path)                                                                           \
    __asm__(".pushsection .rodata\n" #symbol ":\n.incbin \"" path "\"\n.byte 0\n.popsection");             \
    extern const char symbol[] __attribute__((visibility("hidden"))) /* NOLINT(bugprone-macro-parentheses) \
                                                                      */
