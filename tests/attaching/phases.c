/* Calls one helper inside and outside a function, sleeps, and spins for the given seconds of CPU time. */
#include <stdio.h>
#include <stdlib.h>
#include <time.h>

#define KEEP __attribute__((noinline, noipa))

static volatile long sink;

static long long now(clockid_t clock)
{
    struct timespec time;
    clock_gettime(clock, &time);
    return time.tv_sec * 1000000000LL + time.tv_nsec;
}

KEEP void helper(void)
{
    sink++; /* the helper's line */
}

KEEP void collector(void)
{
    for (int n = 0; n < 7; n++)
        helper();
    sink++;
}

KEEP void sleeper(void)
{
    nanosleep(&(struct timespec){0, 200000000}, 0);
    sink++;
}

KEEP void spinner(double seconds)
{
    long long end = now(CLOCK_THREAD_CPUTIME_ID) + seconds * 1e9;
    while (now(CLOCK_THREAD_CPUTIME_ID) < end)
        for (int n = 0; n < 100000; n++)
            sink++;
}

int main(int argc, char **argv)
{
    for (int n = 0; n < 30; n++) {
        helper();
        collector();
    }
    long long start = now(CLOCK_MONOTONIC);
    sleeper();
    long long middle = now(CLOCK_MONOTONIC);
    spinner(argc > 1 ? atof(argv[1]) : 0.2);
    printf("%lld %lld\n", middle - start, now(CLOCK_MONOTONIC) - middle);
    return 3;
}
