/* A loop begins SHIFT bytes into a cache line, with a fault. The handler tells where that was. */
#define _GNU_SOURCE
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>

extern char __executable_start, etext;

static void tell(int signal, siginfo_t *info, void *context) {
    char *at = (char *)((ucontext_t *)context)->uc_mcontext.gregs[REG_RIP];
    printf("%ld in %s\n", (long)at % 64, at > &__executable_start && at < &etext ? "the original" : "a copy");
    exit(0);
}

int main(void) {
    sigaction(SIGSEGV, &(struct sigaction){.sa_sigaction = tell, .sa_flags = SA_SIGINFO}, 0);
    __asm__ volatile(".p2align 6; .fill %c0, 1, 0x90; 1: cmpb $0, (%1); jne 1b" ::"i"(SHIFT), "r"(0L) : "cc");
}
