/* gcc at -O2 moves a path that calls a cold function into `scan.cold`, which jumps back. */
#include "hazard.h"

KEEP __attribute__((cold)) int repair(int value)
{
    COUNT();
    return value / 7;
}

KEEP int usual(int value)
{
    COUNT();
    return value & 15;
}

KEEP int scan(int count)
{
    COUNT();
    int sum = 0;
    for (int i = 0; i < count; i++) {
        if (i % 17 == 3) {
            sum += repair(sum);
            sum ^= repair(i);
        }
        sum += usual(i);
    }
    return sum;
}

int main(void)
{
    for (int count = 0; count < 100; count += 10)
        printf("%d\n", scan(count));
    report_calls();
}
