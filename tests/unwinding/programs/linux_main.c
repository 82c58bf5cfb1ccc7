/* Adds what only Linux has: lazy binding, the vDSO, a library callback and a signal. */
#include <signal.h>
#include <stdlib.h>
#include <time.h>

int tour(void), leaf(int);
extern volatile int sink;

static void handler(int number) { sink += leaf(number) * 0; }
static void informed(int number, siginfo_t *info, void *context) { sink += leaf(info == context) * 0 * number; }
static int compare(const void *left, const void *right) { return leaf(left != right) + 1; }

int main(void) {
    int pair[2] = {0};
    signal(SIGUSR1, handler);
    sigaction(SIGUSR2, &(struct sigaction){.sa_sigaction = informed, .sa_flags = SA_SIGINFO}, NULL);
    __asm__ volatile("int3");
    tour();
    time(NULL);
    qsort(pair, 2, sizeof *pair, compare);
    raise(SIGUSR1);
    raise(SIGUSR2);
    __asm__ volatile("int3");
    return 0;
}
