/* Short loops that take each way round, change it, and leave, after every number of turns. Each line with a
   comment has a counter of the program's own. */
#include <stdio.h>

#define APART __attribute__((noinline))
#define COUNT(name) __asm__ volatile("incl %0" : "+m"(name))

static unsigned turns, odd, even, skipped, broke, doubled, inlined;
static unsigned char steps[64];

APART void forks(int length) {
    for (int at = 0; at < length; at++) {
        COUNT(turns); /* turns */
        if (steps[at] == 9) {
            COUNT(broke); /* broke */
            break;
        }
        if (steps[at] & 1)
            COUNT(odd); /* odd */
        else
            COUNT(even); /* even */
    }
}

static inline __attribute__((always_inline)) void note(void) { COUNT(inlined); }

APART void continues(int length) {
    for (int at = 0; at < length; at++) {
        if (steps[at] & 2) {
            COUNT(skipped); /* skipped */
            continue;
        }
        note();
        if (steps[at] & 1)
            COUNT(doubled); /* doubled */
    }
}

int main(void) {
    unsigned random = 1;
    for (int round = 0; round < 40000; round++) {
        for (int at = 0, step = 0; at < 64; steps[at++] = step)
            if (((random = random * 1103515245 + 12345) >> 16) % (1 + round % 23) == 0) step = (random >> 24) % 10;
        forks(round % 41);
        continues(round % 37);
    }
    printf("turns %u\nodd %u\neven %u\nskipped %u\n", turns, odd, even, skipped);
    printf("broke %u\ndoubled %u\nnote %u\n", broke, doubled, inlined);
}
