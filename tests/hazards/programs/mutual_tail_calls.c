#include "hazard.h"

/* Without optimisation these are real calls, so the chain must fit the stack. */
#ifdef __OPTIMIZE__
#define LENGTH 3000000
#else
#define LENGTH 10000
#endif

static int is_odd(long n);

KEEP static int is_even(long n)
{
    COUNT();
    if (n == 0)
        return 1;
    return is_odd(n - 1);
}

KEEP static int is_odd(long n)
{
    COUNT();
    if (n == 0)
        return 0;
    return is_even(n - 1);
}

KEEP void afterwards(void) { COUNT(); }

int main(int argc, char **argv)
{
    printf("%d\n", is_even(size_argument(argc, argv, LENGTH)));
    afterwards();
    report_calls();
}
