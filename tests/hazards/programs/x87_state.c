/* The x87 stack is full, in a mode of the program's own, while lines and calls go by. */
#include "hazard.h"

#define PUSH(value) __asm__ volatile("fildl %0" : : "m"(value))
#define DIVIDE() __asm__ volatile(".byte 0xde, 0xf9") /* st(1) by st(0), and pop */

KEEP void in_between(void) { COUNT(); }

KEEP void fill_and_divide(int n, long long *bits, unsigned short *status)
{
    COUNT();
    int prime = 7;
    PUSH(n); PUSH(prime); PUSH(n); PUSH(prime);
    PUSH(prime); PUSH(n); PUSH(prime);
    PUSH(n);
    in_between();
    DIVIDE(); DIVIDE(); DIVIDE();
    in_between();
    DIVIDE(); DIVIDE(); DIVIDE(); DIVIDE();
    __asm__ volatile("fstpl %0; fnstsw %1" : "=m"(*bits), "=m"(*status));
}

int main(void)
{
    /* Single precision, rounding towards zero. */
    unsigned short usual, own = 0xc7f, found, status;
    unsigned long long sum = 0;
    __asm__ volatile("fnstcw %0; fnclex; fldcw %1" : "=m"(usual) : "m"(own));
    for (int n = 1; n <= 50000; n++) {
        long long bits;
        fill_and_divide(n, &bits, &status);
        sum = sum * 31 + bits + (status & 0x38ff);
    }
    __asm__ volatile("fnstcw %0; fldcw %1" : "=m"(found) : "m"(usual));
    CHECK(found == own);
    printf("%llx\n", sum);
    report_calls();
}
