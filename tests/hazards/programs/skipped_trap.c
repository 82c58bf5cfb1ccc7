/* A handler steps over a trap, as for an assertion that only warns. */
#define _GNU_SOURCE
#include "hazard.h"

enum { TRAP_BYTES = 2 };
static volatile int traps;

#ifdef _WIN32
#ifdef __x86_64__
#define PC Rip
#else
#define PC Eip
#endif
KEEP LONG WINAPI on_trap(EXCEPTION_POINTERS *trap)
{
    COUNT();
    CHECK(++traps <= 100);
    trap->ContextRecord->PC += TRAP_BYTES;
    return EXCEPTION_CONTINUE_EXECUTION;
}
#define install_handler() AddVectoredExceptionHandler(1, on_trap)
#else
#include <ucontext.h>
#ifdef __x86_64__
#define PC REG_RIP
#else
#define PC REG_EIP
#endif
KEEP void on_trap(int number, siginfo_t *info, void *context)
{
    COUNT();
    CHECK(++traps <= 100);
    ((ucontext_t *)context)->uc_mcontext.gregs[PC] += TRAP_BYTES;
}
#define install_handler() sigaction(SIGILL, &(struct sigaction){.sa_sigaction = on_trap, .sa_flags = SA_SIGINFO}, 0)
#endif

KEEP int warn(int n)
{
    COUNT();
    __asm__ volatile("ud2" ::: "memory");
    return n + traps;
}

KEEP void afterwards(void) { COUNT(); }

int main(void)
{
    int sum = 0;
    install_handler();
    for (int n = 0; n < 100; n++) {
        sum += warn(n);
        afterwards();
    }
    printf("%d\n", sum);
    report_calls();
}
