#include "hazard.h"

int on_odd(void) __asm__("on_odd");

KEEP int on_odd(void)
{
    COUNT();
    return 3;
}

/* Only clang at -Os writes such a jump by itself. */
ASSEMBLY int by_hand(int n)
{
    __asm__("test $1, " ARGUMENT);
    __asm__("jnz on_odd");
    __asm__("mov $5, %eax");
    __asm__("ret");
}

KEEP int by_compiler(int n)
{
    if (n % 3)
        return on_odd();
    return 7;
}

KEEP void afterwards(void) { COUNT(); }

int main(void)
{
    long sum = 0;
    for (int n = 0; n < 1000; n++) {
        COUNT_AS("by_hand");
        sum += by_hand(n);
        COUNT_AS("by_compiler");
        sum += by_compiler(n);
        afterwards();
    }
    printf("%ld\n", sum);
    report_calls();
}
