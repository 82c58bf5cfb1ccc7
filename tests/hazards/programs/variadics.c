/* On x86-64 Linux, al carries the number of vector arguments. */
#include "hazard.h"

#include <stdarg.h>

KEEP double weigh(int pairs, ...)
{
    COUNT();
    va_list arguments;
    va_start(arguments, pairs);
    double sum = 0;
    while (pairs--) {
        int weight = va_arg(arguments, int);
        sum += weight * va_arg(arguments, double);
    }
    va_end(arguments);
    return sum;
}

int main(void)
{
    for (int n = 0; n < 20; n++) {
        printf("%a %a\n", weigh(0), weigh(1, n, n / 3.0));
        printf("%a\n", weigh(9, 1, .1, 2, .2, 3, .3, 4, .4, 5, .5, 6, .6, 7, .7, 8, .8, n, n / 7.0));
    }
    report_calls();
}
