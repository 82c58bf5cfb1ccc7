#include "hazard.h"

/* Without optimisation these are real calls, so the chain must fit the stack. */
#ifdef __OPTIMIZE__
#define LENGTH 3000000
#else
#define LENGTH 10000
#endif

/* Not an argument: 32-bit clang makes no tail call that changes one. */
static long remaining;

static int is_odd(void);

KEEP static int is_even(void)
{
    COUNT();
    if (remaining-- == 0)
        return 1;
    return is_odd();
}

KEEP static int is_odd(void)
{
    COUNT();
    if (remaining-- == 0)
        return 0;
    return is_even();
}

KEEP void afterwards(void) { COUNT(); }

int main(int argc, char **argv)
{
    remaining = size_argument(argc, argv, LENGTH);
    printf("%d\n", is_even());
    afterwards();
    report_calls();
}
