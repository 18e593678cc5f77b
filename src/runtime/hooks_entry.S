/* The ways into a hook. Each asks hooks.c where to go, and jumps there with the caller's registers and stack
 * as they were. */
#include "runtime/hooks_entry.h"

.macro FUNCTION name
    .globl \name
    .type \name, @function
\name:
    .cfi_startproc
.endm

.macro END name
    .cfi_endproc
    .size \name, . - \name
.endm

/* Seven integer and eight vector registers; the stack is then aligned for a call. */
#define SAVED_BYTES (7 * 8 + 8 * 16)

.macro SAVE_ARGUMENTS
    subq $SAVED_BYTES, %rsp
    .cfi_adjust_cfa_offset SAVED_BYTES
    .irp n, 0, 1, 2, 3, 4, 5, 6, 7
    movups %xmm\n, 16 * \n(%rsp)
    .endr
    .set at, 128
    .irp name, rdi, rsi, rdx, rcx, r8, r9, rax
    movq %\name, at(%rsp)
    .set at, at + 8
    .endr
.endm

.macro RESTORE_ARGUMENTS
    .irp n, 0, 1, 2, 3, 4, 5, 6, 7
    movups 16 * \n(%rsp), %xmm\n
    .endr
    .set at, 128
    .irp name, rdi, rsi, rdx, rcx, r8, r9, rax
    movq at(%rsp), %\name
    .set at, at + 8
    .endr
    addq $SAVED_BYTES, %rsp
    .cfi_adjust_cfa_offset -SAVED_BYTES
.endm

/* Jumps to chooser(r11, return address). */
.macro ENTRY name, chooser
    .hidden \name
    FUNCTION \name
    SAVE_ARGUMENTS
    movq %r11, %rdi
    movq SAVED_BYTES(%rsp), %rsi
    call \chooser
    movq %rax, %r11
    RESTORE_ARGUMENTS
    jmp *%r11
    END \name
.endm

    .text
    ENTRY hook_enter_exported, hook_real_for
    ENTRY hook_enter_thunk, hook_choose_thunk

/* An address of its own for each binding. */
    .balign THUNK_BYTES
    .hidden hook_thunks
    FUNCTION hook_thunks
    .set index, 0
    .rept MAX_BINDINGS
    endbr64
    movl $index, %r11d
    jmp hook_enter_thunk
    .balign THUNK_BYTES
    .set index, index + 1
    .endr
    END hook_thunks

/* The real dlsym takes its scope from the return address, so it must be reached by a jump. */
    FUNCTION dlsym
    endbr64
    SAVE_ARGUMENTS
    movq SAVED_BYTES(%rsp), %rdx
    call hook_answer_dlsym
    movq %rax, %r10
    movq %rdx, %r11
    RESTORE_ARGUMENTS
    testq %r11, %r11
    jz 1f
    jmp *%r11
1:  movq %r10, %rax
    ret
    END dlsym

/* The same goes for dlopen and its search path. */
    FUNCTION dlopen
    endbr64
    SAVE_ARGUMENTS
    call references_note_dlopen
    movq %rax, %r11
    RESTORE_ARGUMENTS
    jmp *%r11
    END dlopen

    .hidden call_on_stack
    FUNCTION call_on_stack
    pushq %rbp
    .cfi_adjust_cfa_offset 8
    .cfi_rel_offset %rbp, 0
    movq %rsp, %rbp
    .cfi_def_cfa_register %rbp
    movq %rdx, %rsp
    call *%rsi
    leave
    .cfi_def_cfa %rsp, 8
    ret
    END call_on_stack

    .section .note.GNU-stack, "", @progbits
