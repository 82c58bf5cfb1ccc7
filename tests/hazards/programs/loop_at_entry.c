#include "hazard.h"

ASSEMBLY int loop_at_first_byte(int turns)
{
    __asm__("1: dec " ARGUMENT);
    __asm__("jnz 1b");
    __asm__("mov $7, %eax");
    __asm__("ret");
}

ASSEMBLY int loop_at_third_byte(int turns)
{
    __asm__("xor %edx, %edx");
    __asm__("1: add " ARGUMENT ", %edx");
    __asm__("dec " ARGUMENT);
    __asm__("jnz 1b");
    __asm__("mov %edx, %eax");
    __asm__("ret");
}

/* Optimised, this loop too starts at the first byte. */
KEEP void count_down(volatile int *left)
{
    while (--*left) {}
}

int main(void)
{
    int left = 1000;
    COUNT_AS("loop_at_first_byte");
    printf("%d\n", loop_at_first_byte(1000));
    COUNT_AS("loop_at_third_byte");
    printf("%d\n", loop_at_third_byte(1000));
    COUNT_AS("count_down");
    count_down(&left);
    report_calls();
}
