    .text
    .globl with_size, two_entries, second_entry, without_size
    .type with_size, @function
with_size:
    nop
    ret
    .size with_size, . - with_size

    .type two_entries, @function
    .type second_entry, @function
two_entries:
    nop
second_entry:
    ret
    .size two_entries, . - two_entries
    .size second_entry, . - second_entry

without_size:
    nop
    ret
    .section .note.GNU-stack, "", @progbits
