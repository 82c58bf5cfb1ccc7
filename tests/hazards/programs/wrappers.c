/* Without optimisation these are a dozen bytes each, with a call in the middle and no padding between them. */
#include "hazard.h"

static volatile long total;

KEEP void innermost(void) { total++; }
KEEP long current(void) { return total; }

#define WRAPPERS(n, inner, getter)               \
    KEEP void wrapper_##n(void) { inner(); }     \
    KEEP long getter_##n(void) { return getter(); } \
    KEEP void twice_##n(void) { innermost(); innermost(); }
#define NEXT(n, before) WRAPPERS(n, wrapper_##before, getter_##before)

WRAPPERS(0, innermost, current)
NEXT(1, 0) NEXT(2, 1) NEXT(3, 2) NEXT(4, 3) NEXT(5, 4) NEXT(6, 5) NEXT(7, 6) NEXT(8, 7) NEXT(9, 8)
NEXT(10, 9) NEXT(11, 10) NEXT(12, 11) NEXT(13, 12) NEXT(14, 13) NEXT(15, 14)

int main(void)
{
    long sum = 0;
    for (int turn = 0; turn < 100; turn++) {
        wrapper_15();
        twice_7();
        sum += getter_15();
    }
    printf("%ld\ncalls innermost 300\ncalls current 100\ncalls twice_7 100\n", sum);
    for (int n = 0; n < 16; n++)
        printf("calls wrapper_%d 100\ncalls getter_%d 100\n", n, n);
}
