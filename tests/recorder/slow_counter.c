/* Takes over the time-stamp counter in mid-run: from then on every reading adds STEP, and nothing else does.
   So each probe suddenly costs STEP, and the program's own code costs nothing. */
#define _GNU_SOURCE
#include <signal.h>
#include <sys/prctl.h>
#include <ucontext.h>
#include <x86intrin.h>

#ifndef __x86_64__
enum { REG_RAX = REG_EAX, REG_RDX = REG_EDX, REG_RIP = REG_EIP };
#endif

static unsigned long long counter;
static volatile int sink;

static void unhooked_rdtsc(int number, siginfo_t *info, void *context)
{
    greg_t *registers = ((ucontext_t *)context)->uc_mcontext.gregs;
    counter += STEP;
    registers[REG_RAX] = (unsigned)counter;
    registers[REG_RDX] = counter >> 32;
    registers[REG_RIP] += 2;
}

void settling(void) { sink++; }

void settled(void)
{
    sink++;
    sink--;
}

void caller(void)
{
    for (int i = 0; i < 10000; i++)
        settled();
}

int main(void)
{
    struct sigaction action = {.sa_sigaction = unhooked_rdtsc, .sa_flags = SA_SIGINFO};
    sigaction(SIGSEGV, &action, 0);
    counter = __rdtsc();
    if (prctl(PR_SET_TSC, PR_TSC_SIGSEGV))
        return 1;
    for (int i = 0; i < 60000; i++)
        settling();
    caller();
    return prctl(PR_SET_TSC, PR_TSC_ENABLE);
}
