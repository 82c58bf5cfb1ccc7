/* With -fsplit-stack, __morestack runs a function from the byte behind the `ret` that its call returns to. */
#include "hazard.h"

KEEP int deep(int levels)
{
    volatile char frame[2000];
    COUNT();
    frame[0] = 1;
    return levels ? deep(levels - 1) + frame[0] : 0;
}

KEEP void afterwards(void) { COUNT(); }

int main(void)
{
    for (int turn = 0; turn < 3; turn++)
        printf("%d\n", deep(999));
    afterwards();
    report_calls();
}
