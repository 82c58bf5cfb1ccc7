/* Computes through two callers, three to one, and sleeps in a third. */
#include "work.h"

static void *planted[2];
static volatile int rare = 1;

KEEP void compute(int ms) {
    void *volatile stale[64];
    for (int n = 0; n < 64; n++) stale[n] = planted[n % 2];
    BURN(ms); /* the hot line */
}

KEEP void plant(int n) { planted[n] = __builtin_return_address(0); }
KEEP void decoy(void) { plant(0); plant(1); STAY; }
KEEP void heavy(void) { compute(900); STAY; }
KEEP void light(void) { compute(300); STAY; }

static long long slept; /* by the program's own clock: Sleep may take longer than it was asked to */

KEEP void sleeper(void) {
    LARGE_INTEGER before, after, hz;
    QueryPerformanceCounter(&before);
    Sleep(300);
    QueryPerformanceCounter(&after);
    QueryPerformanceFrequency(&hz);
    slept += (after.QuadPart - before.QuadPart) * 1000 / hz.QuadPart;
}

KEEP __attribute__((cold)) void complain(void) { rare++; }

KEEP void mostly_warm(void) {
    if (rare) {
        complain();
        BURN(200);
    }
    STAY;
}

KEEP int recurse(int depth) {
    if (depth) recurse(depth - 1);
    else BURN(200);
    return rare;
}

KEEP int compare(const void *left, const void *right) { BURN(200); return left != right; }
KEEP DWORD WINAPI sorter(void *unused) { int pair[2] = {0}; qsort(pair, 2, sizeof *pair, compare); return 0; }

int main(void) {
    decoy();
    for (int round = 0; round < 2; round++) {
        heavy();
        light();
        sleeper();
    }
    mostly_warm();
    recurse(600);
    WaitForSingleObject(CreateThread(0, 0, sorter, 0, 0, 0), INFINITE);
    printf("slept %d\n", (int)slept);
    return 3;
}
