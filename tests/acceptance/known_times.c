/* Sleeps and spins, and prints how long each took by its own clock, so that a busy machine changes nothing. */
#include "../hazards/programs/hazard.h"

/* Left out of the selection: its time belongs to its callers. */
KEEP void unhooked_spin(int ms)
{
    long long end = now_ns() + ms * 1000000LL;
    while (now_ns() < end) {}
}

KEEP long long unhooked_lap(void)
{
    static long long last;
    long long before = last;
    last = now_ns();
    return last - before;
}

KEEP void sleeper(void)
{
    sleep_ms(40);
    BARRIER();
}

KEEP void spinner(void)
{
    unhooked_spin(120);
    BARRIER();
}

/* Optimised, this is one jump out of the selection. */
KEEP void tail_caller(void) { unhooked_spin(100); }

static volatile long long long_sleep, short_spin, hooked_call;

KEEP void mixed(void)
{
    unhooked_lap();
    sleep_ms(160); /* long_sleep */
    long_sleep = unhooked_lap();
    unhooked_spin(100); /* short_spin */
    short_spin = unhooked_lap();
    spinner(); /* hooked_call */
    hooked_call = unhooked_lap();
}

int main(void)
{
    unhooked_lap();
    for (int n = 0; n < 3; n++)
        sleeper();
    long long sleeps = unhooked_lap();
    tail_caller();
    long long tail = unhooked_lap();
    mixed();
    printf("measured sleeper %lld\nmeasured tail_caller %lld\n", sleeps, tail);
    printf("measured long_sleep %lld\nmeasured short_spin %lld\n", long_sleep, short_spin);
    printf("measured hooked_call %lld\n", hooked_call);
    return 0;
}
