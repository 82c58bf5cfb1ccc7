/* A large frame calls __chkstk from within its prologue, with the size in rax and every argument still live. */
#include "hazard.h"

long probe_calls;

__attribute__((naked, noinline, used)) void __chkstk(void)
{
    __asm__("incl probe_calls(%rip); leaq 8(%rsp), %r10; movq %r10, %r11; subq %rax, %r11\n"
            "1: subq $4096, %r10; testb %al, (%r10); cmpq %r11, %r10; ja 1b; ret");
}

KEEP int leaf(volatile char *bytes)
{
    COUNT();
    return bytes[0];
}

KEEP double large(int depth, double weight, int third, int fourth)
{
    COUNT();
    volatile char frame[40000];
    frame[0] = third + fourth;
    return (depth ? large(depth - 1, weight / 2, fourth, third + 1) : 0) + weight * leaf(frame);
}

KEEP int growing(int size)
{
    COUNT();
    volatile char *bytes = __builtin_alloca(size);
    bytes[0] = size % 100;
    return leaf(bytes) + 1;
}

int main(void)
{
    for (int turn = 1; turn < 10; turn++)
        printf("%d %d\n", (int)large(turn, 4096, turn, 3), growing(turn * 9001));
    printf("calls __chkstk %ld\n", probe_calls);
    report_calls();
    return 0;
}
