/* Spends a known amount of CPU time, so that tests hold on a busy machine too. */
#include <stdio.h>
#include <stdlib.h>
#include <time.h>
#include <unistd.h>

#define KEEP __attribute__((noinline))
/* After a call, this keeps the compiler from making it a jump. */
#define STAY __asm__ volatile("")

static inline long cpu_ms(void) {
    struct timespec now;
    clock_gettime(CLOCK_THREAD_CPUTIME_ID, &now);
    return now.tv_sec * 1000 + now.tv_nsec / 1000000;
}

#define BURN(ms) for (long end = cpu_ms() + (ms); cpu_ms() < end;) for (volatile int i = 0; i < 200000; i++)
