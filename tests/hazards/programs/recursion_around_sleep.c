#include "hazard.h"

KEEP void descend(int depth)
{
    COUNT();
    if (depth == 1)
        sleep_ms(100);
    else
        descend(depth - 1);
    BARRIER();
}

KEEP long long time_descent(int depth)
{
    static long long start;
    start = now_ns();
    descend(depth);
    return now_ns() - start;
}

int main(void)
{
    printf("measured descend %lld\n", time_descent(10));
    report_calls();
}
