/* Computes through two callers, three to one, and sleeps in a third. */
#include "work.h"
#include <execinfo.h>
#include <string.h>

static void *planted[8];
static volatile int rare = 1;
static char block[1 << 20];

KEEP void compute(int ms) {
    void *volatile stale[64];
    for (int n = 0; n < 64; n++) stale[n] = planted[n % 2];
    BURN(ms); /* the hot line */
}

KEEP void decoy_inner(void) { backtrace(planted, 8); STAY; }
KEEP void decoy(void) { decoy_inner(); STAY; STAY; }
KEEP void heavy(void) { compute(150); STAY; }
KEEP void light(void) { compute(50); STAY; }
KEEP void sleeper(void) { usleep(100000); STAY; }
KEEP __attribute__((cold)) void complain(void) { rare++; }

KEEP void mostly_warm(void) {
    if (rare) {
        complain();
        BURN(100);
    }
    STAY;
}

KEEP void filler(void) {
    for (long end = cpu_ms() + 100; cpu_ms() < end;)
        for (int n = 0; n < 20; n++) {
            memset(block, n, sizeof block - rare); /* the library call */
            __asm__ volatile("" : : "r"(block) : "memory");
        }
}

int main(void) {
    decoy();
    for (int round = 0; round < 3; round++) {
        heavy();
        light();
        sleeper();
    }
    mostly_warm();
    filler();
    puts("done");
    return 0;
}
