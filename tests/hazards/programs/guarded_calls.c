/* Under control-flow guard an indirect call goes through a dispatcher, with its target in rax. Wine checks no
   targets, so the dispatcher here does: it must see the functions' own addresses. */
#include "hazard.h"

long dispatches;

KEEP int twice(int n)
{
    COUNT();
    return n * 2 % 1009;
}

KEEP int next(int n)
{
    COUNT();
    return n + 1;
}

__attribute__((naked, noinline)) void dispatcher(void)
{
    __asm__("incl dispatches(%rip); leaq twice(%rip), %r10; cmpq %r10, %rax; je 1f\n"
            "leaq next(%rip), %r10; cmpq %r10, %rax; je 1f; ud2; 1: jmp *%rax");
}
__asm__(".data; .globl __guard_dispatch_icall_fptr; __guard_dispatch_icall_fptr: .quad dispatcher; .text");

static int (*volatile steps[])(int) = {twice, next};

/* Optimised, this ends in a jump through the dispatcher. */
KEEP int by_jump(int n)
{
    COUNT();
    return steps[n & 1](n);
}

KEEP int by_call(int n)
{
    COUNT();
    return steps[n >> 1 & 1](n) + 1;
}

KEEP void afterwards(void) { COUNT(); }

int main(void)
{
    int value = 1;
    for (int turn = 0; turn < 1000; turn++) {
        value = by_call(by_jump(value));
        afterwards();
    }
    CHECK(dispatches == 2000);
    printf("%d\ncalls dispatcher %ld\n", value, dispatches);
    report_calls();
    return 0;
}
