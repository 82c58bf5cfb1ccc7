/* Stacks that are hard to finish. */
#include "work.h"
#include <signal.h>
#include <string.h>

static volatile int sink;

KEEP void spin(int ms) { BURN(ms); }

KEEP void recurse(int depth) {
    if (depth) recurse(depth - 1);
    else spin(150);
    sink++;
}

KEEP void recurse_widely(int depth) {
    volatile char room[400];
    room[0] = depth;
    if (depth) recurse_widely(depth - 1);
    else spin(300);
    sink += room[0];
}

KEEP void handler(int number) { spin(300); sink += number; }

KEEP void raiser(void) {
    stack_t other = {.ss_sp = malloc(1 << 16), .ss_size = 1 << 16};
    struct sigaction action = {.sa_handler = handler, .sa_flags = SA_ONSTACK};
    sigaltstack(&other, NULL);
    sigaction(SIGUSR1, &action, NULL);
    raise(SIGUSR1);
    STAY;
}

KEEP int compare(const void *left, const void *right) { spin(100); return left != right; }
KEEP void sorter(void) { int pair[2] = {0}; qsort(pair, 2, sizeof *pair, compare); STAY; }

KEEP void read_clock(void) {
    struct timespec now;
    for (long end = cpu_ms() + 100; cpu_ms() < end;)
        for (int n = 0; n < 10000; n++) clock_gettime(CLOCK_MONOTONIC, &now);
}

void bare(int ms);
__asm__(".text\n.globl bare\n.type bare, @function\nbare: push %rax\ncall spin\npop %rax\nret\n.size bare, . - bare");

int main(void) {
    recurse(600);
    recurse_widely(600);
    raiser();
    sorter();
    read_clock();
    bare(100);
    return 0;
}
