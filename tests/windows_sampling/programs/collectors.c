/* Calls one helper inside and outside a function, sleeps, and spins for the given milliseconds of CPU time. */
#include "work.h"

static volatile long sink;

static long long now_us(void) {
    LARGE_INTEGER count, frequency;
    QueryPerformanceCounter(&count);
    QueryPerformanceFrequency(&frequency);
    return count.QuadPart * 1e6 / frequency.QuadPart;
}

KEEP void helper(void) { sink++; }

KEEP void collector(void) {
    for (int n = 0; n < 7; n++) helper();
    sink++;
}

KEEP void sleeper(void) { Sleep(300); STAY; }
KEEP void spinner(int ms) { BURN(ms); }

int main(int argc, char **argv) {
    for (int n = 0; n < 30; n++) {
        helper();
        collector();
    }
    if (argc > 2)
        Sleep(atoi(argv[2]));
    long long start = now_us();
    sleeper();
    long long middle = now_us();
    spinner(atoi(argv[1]));
    printf("%ld %ld\n", (long)(middle - start), (long)(now_us() - middle));
    return 3;
}
