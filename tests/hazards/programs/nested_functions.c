/* A nested function takes its parent's frame in a register, directly or through a trampoline on the stack. */
#include "hazard.h"

KEEP void repeat(void (*action)(int), int times)
{
    COUNT();
    for (int i = 0; i < times; i++)
        action(i);
}

KEEP int enclosing(int factor)
{
    COUNT();
    int sum = 0;
    KEEP void accumulate(int n)
    {
        COUNT();
        sum += n * factor;
    }
    accumulate(100);
    repeat(accumulate, 50);
    return sum;
}

int main(void)
{
    for (int factor = 1; factor < 5; factor++)
        printf("%d\n", enclosing(factor));
    report_calls();
}
