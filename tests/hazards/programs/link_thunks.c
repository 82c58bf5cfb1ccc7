/* An incremental link sends every call through a table of jumps. lld makes none, so this one is by hand. */
#include "hazard.h"

int step_thunk(int), forward_thunk(int), afterwards_thunk(int);
__asm__(".text; .fill 5, 1, 0xcc\n"
        "step_thunk: .byte 0xe9; .long step - . - 4\n"
        "forward_thunk: .byte 0xe9; .long forward - . - 4\n"
        "afterwards_thunk: .byte 0xe9; .long afterwards - . - 4\n"
        ".fill 16, 1, 0xcc");

KEEP int step(int n)
{
    COUNT();
    return n * 3 % 1009;
}

/* Optimised, this ends in a jump to a thunk. */
KEEP int forward(int n)
{
    COUNT();
    return step_thunk(n + 1);
}

KEEP int afterwards(int n)
{
    COUNT();
    return n + 1;
}

int main(void)
{
    int (*volatile by_pointer)(int) = forward_thunk, value = 1;
    for (int turn = 0; turn < 1000; turn++)
        value = afterwards_thunk(by_pointer(forward_thunk(value)));
    printf("%d\n", value);
    report_calls();
    return 0;
}
