/* Like callers.c, for Windows. */
#include <stdio.h>
#include <stdlib.h>
#include <windows.h>

#define KEEP __attribute__((noinline))
#define STAY __asm__ volatile("")

KEEP void compute(int millions) { for (volatile int i = 0; i < millions * 1000000; i++); }
KEEP void heavy(void) { compute(60); STAY; }
KEEP int compare(const void *left, const void *right) { compute(20); return left != right; }
KEEP void sorter(void) { int pair[2] = {0}; qsort(pair, 2, sizeof *pair, compare); STAY; }
KEEP void sleeper(void) { Sleep(100); STAY; }

int main(void) {
    puts("ready");
    fflush(stdout);
    getchar();
    for (int round = 0; round < 3; round++) {
        heavy();
        sorter();
        sleeper();
    }
    return 0;
}
