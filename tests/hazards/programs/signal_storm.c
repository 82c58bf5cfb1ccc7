/* A 10 kHz signal calls the function that it interrupts, on a stack that lies above the interrupted frames. */
#include "hazard.h"

#include <sys/time.h>

static volatile int handled;

KEEP unsigned shared(unsigned n)
{
    COUNT();
    if (n & 1)
        return n * 3 + 1;
    return n / 2;
}

KEEP void on_alarm(int number)
{
    COUNT();
    CHECK(shared(7) == 22);
    handled++;
}

KEEP void spin(void)
{
    COUNT();
    while (handled < 1000)
        CHECK(shared(10) == 5);
}

int main(void)
{
    char memory[1 << 16];
    stack_t stack = {.ss_sp = memory, .ss_size = sizeof memory};
    struct sigaction action = {.sa_handler = on_alarm, .sa_flags = SA_ONSTACK};
    struct itimerval timer = {{0, 100}, {0, 100}};
    CHECK(sigaltstack(&stack, 0) == 0);
    sigaction(SIGALRM, &action, 0);
    setitimer(ITIMER_REAL, &timer, 0);
    spin();
    signal(SIGALRM, SIG_IGN);
    report_calls();
}
