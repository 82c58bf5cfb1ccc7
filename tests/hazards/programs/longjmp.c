#include "hazard.h"

#include <setjmp.h>

static jmp_buf target;

KEEP void jumper(void)
{
    COUNT();
    longjmp(target, 1);
}

KEEP void middle(void)
{
    COUNT();
    jumper();
    BARRIER();
}

KEEP void outer(void)
{
    COUNT();
    middle();
    BARRIER();
}

KEEP void afterwards(void) { COUNT(); }

int main(int argc, char **argv)
{
    static long jumps;
    while (jumps < size_argument(argc, argv, 300000)) {
        if (setjmp(target) == 0)
            outer();
        else if (++jumps % 1000 == 0)
            afterwards();
    }
    printf("%ld\n", jumps);
    report_calls();
}
