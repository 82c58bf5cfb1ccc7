/* Sleeps and spins, and prints how long each took by its own clock, so that a busy machine changes nothing.

   No call of a hooked function lies between two readings of that clock. A first call makes the agent take
   memory. The profile rightly leaves that time out, but the clock would not, nor a preemption within it. */
#include "../hazards/programs/hazard.h"

static long long sleeps, tail, long_sleep, short_spin, hooked_call;

/* Left out of the selection: its time belongs to its callers. */
KEEP void unhooked_spin(int ms, long long *taken)
{
    long long start = now_ns(), now;
    while ((now = now_ns()) < start + ms * 1000000LL) {}
    *taken += now - start;
}

KEEP long long unhooked_lap(void)
{
    static long long last;
    long long before = last;
    last = now_ns();
    return last - before;
}

#define SLEEP(ms, taken) (unhooked_lap(), sleep_ms(ms), *(taken) += unhooked_lap())

KEEP void sleeper(void)
{
    SLEEP(40, &sleeps);
}

KEEP void spinner(void)
{
    unhooked_spin(120, &hooked_call);
    BARRIER();
}

/* Optimised, this is one jump out of the selection. */
KEEP void tail_caller(void) { unhooked_spin(100, &tail); }

KEEP void mixed(void)
{
    SLEEP(160, &long_sleep); /* long_sleep */
    unhooked_spin(100, &short_spin); /* short_spin */
    spinner(); /* hooked_call */
    BARRIER();
}

int main(void)
{
    for (int n = 0; n < 3; n++)
        sleeper();
    tail_caller();
    mixed();
    printf("measured sleeper %lld\nmeasured tail_caller %lld\n", sleeps, tail);
    printf("measured long_sleep %lld\nmeasured short_spin %lld\n", long_sleep, short_spin);
    printf("measured hooked_call %lld\n", hooked_call);
    return 0;
}
