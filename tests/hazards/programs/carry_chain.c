/* Flags are set on one line and read on later ones, also across branches. */
#include "hazard.h"

ASSEMBLY unsigned carry(unsigned n)
{
    __asm__("mov " ARGUMENT ", %edx");
    __asm__("mov $9, %ecx");
    __asm__("mov %edx, %eax");
    __asm__("add %edx, %eax");
    __asm__("1: adc %edx, %eax");
    __asm__("rcl $1, %edx");
    __asm__("dec %ecx");
    __asm__("jnz 1b");
    __asm__("sbb %edx, %eax");
    __asm__("ret");
}

ASSEMBLY unsigned every_flag(unsigned n)
{
    __asm__("mov " ARGUMENT ", %edx");
    __asm__("mov $0, %eax");
    __asm__("add $0x4000000f, %edx");
    __asm__("js 1f");
    __asm__("lea 0x10000(%eax), %eax");
    __asm__("1: jp 2f");
    __asm__("lea 0x20000(%eax), %eax");
    __asm__("2: seto %al");
    __asm__("lahf");
    __asm__("ret");
}

int main(void)
{
    unsigned value = 1;
    for (unsigned n = 0; n < 5000; n++) {
        COUNT_AS("carry");
        value = value * 31 + carry(n * 2654435761u);
        COUNT_AS("every_flag");
        value = value * 31 + every_flag(n * 2654435761u);
    }
    printf("%u\n", value);
    report_calls();
}
