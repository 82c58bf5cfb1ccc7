# Calls whose last bytes are also those of another kind of call.
    .text
    .globl main
    .type main, @function
main:
    .byte 0xff, 0x94, 0xe8, 0, 0, 0, 0  # call *0(%rax,%rbp,8), which ends like a call of what follows it
    mov $0x94ff0000, %eax               # with the direct call that follows, this reads as the one above
    call main
    ret
    .size main, . - main
    .section .note.GNU-stack, "", @progbits
