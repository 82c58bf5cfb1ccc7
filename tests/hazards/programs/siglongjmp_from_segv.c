#include "hazard.h"

#include <setjmp.h>

static sigjmp_buf target;
static int *volatile nowhere;

KEEP void on_fault(int number)
{
    COUNT();
    siglongjmp(target, number);
}

KEEP void faulter(void)
{
    COUNT();
    *nowhere = 1;
}

KEEP void outer(void)
{
    COUNT();
    faulter();
    BARRIER();
}

KEEP void afterwards(void) { COUNT(); }

int main(void)
{
    static int faults;
    signal(SIGSEGV, on_fault);
    while (faults < 2000) {
        if (sigsetjmp(target, 1) == 0)
            outer();
        faults++;
        afterwards();
    }
    printf("%d\n", faults);
    report_calls();
}
