/* gcc sees which registers `leaf` leaves alone, and keeps values in them across the call. */
#include "hazard.h"

static volatile unsigned seeds[12] = {1, 2, 3, 5, 8, 13, 21, 34, 55, 89, 144, 233};
static volatile long leaf_calls;

__attribute__((noinline)) static unsigned leaf(unsigned n)
{
    leaf_calls++;
    return n * 3 + 1;
}

KEEP unsigned crowded(void)
{
    COUNT();
    unsigned a = seeds[0], b = seeds[1], c = seeds[2], d = seeds[3], e = seeds[4], f = seeds[5];
    unsigned g = seeds[6], h = seeds[7], i = seeds[8], j = seeds[9], k = seeds[10];
    double x = seeds[11], y = seeds[3];
    for (int turn = 0; turn < 1000; turn++) {
        a += leaf(k);
        b ^= a, c += b, d ^= c, e += d, f ^= e;
        g += leaf(f);
        h ^= g, i += h, j ^= i, k += j;
        x = x / 2 + (k & 255), y = y / 4 + x;
    }
    return a + b + c + d + e + f + g + h + i + j + k + (unsigned)(x + y);
}

int main(void)
{
    printf("%u\n", crowded());
    printf("calls leaf %ld\n", leaf_calls);
    report_calls();
}
