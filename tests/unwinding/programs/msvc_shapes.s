# Frames that MSVC and the Windows kernel make, and clang does not.
    .intel_syntax noprefix
    .text

    .globl tour
    .seh_proc tour
tour:                               # a frame register other than rbp, pointing into the frame
    push r13
    .seh_pushreg r13
    sub rsp, 0x100
    .seh_stackalloc 0x100
    lea r13, [rsp + 0x80]
    .seh_setframe r13, 0x80
    .seh_endprologue
    sub rsp, 0x40
    call shrink_wrapped
    call huge
    lea rsp, [r13 + 0x80]
    pop r13
    ret
    .seh_endproc

    .seh_proc shrink_wrapped
shrink_wrapped:                     # saves r13 late, in a chained entry
    push rbx
    .seh_pushreg rbx
    sub rsp, 0x20
    .seh_stackalloc 0x20
    .seh_endprologue
    jmp 1f
    int3
    .seh_startchained
1:  mov [rsp + 0x30], r13
    .seh_savereg r13, 0x30
    .seh_endprologue
    xor r13, r13
    call leaf
    mov r13, [rsp + 0x30]
    add rsp, 0x20
    pop rbx
    jmp leaf
    .seh_endchained
    .seh_endproc

    .seh_proc huge
huge:
    sub rsp, 0x80018
    .seh_stackalloc 0x80018
    movaps [rsp], xmm6
    .seh_savexmm xmm6, 0
    .seh_endprologue
    call leaf
    lea rax, [rip + leaf]
    add rsp, 0x80018
    rex64 jmp rax
    .seh_endproc

leaf:
    nop
    ret

    .globl trap
    .seh_proc trap
trap:                               # never run: it begins with a frame that the processor pushed
    .seh_pushframe @code
    push rbp
    .seh_pushreg rbp
    .seh_endprologue
    nop
    int3
    .seh_endproc
