#include "hazard.h"

KEEP unsigned descend(unsigned depth)
{
    COUNT();
    if (depth == 0)
        return 1;
    unsigned below = descend(depth - 1);
    BARRIER();
    return below * 3 + depth;
}

KEEP void afterwards(void) { COUNT(); }

int main(void)
{
    printf("%u\n", descend(100000));
    afterwards();
    report_calls();
}
