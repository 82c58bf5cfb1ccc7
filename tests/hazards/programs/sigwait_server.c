/* A thread of the profiler that did not block SIGTERM would take the signal, and the program would die. */
#include "hazard.h"

KEEP int await_signal(const sigset_t *signals)
{
    COUNT();
    int number = 0;
    sigwait(signals, &number);
    return number;
}

int main(void)
{
    sigset_t signals, inherited;
    sigemptyset(&signals);
    sigaddset(&signals, SIGTERM);
    sigprocmask(SIG_BLOCK, &signals, &inherited);
    for (int number = 1; number < 32; number++) {
        struct sigaction action;
        sigaction(number, 0, &action);
        printf("%d %d %d\n", number, sigismember(&inherited, number), action.sa_handler == SIG_DFL);
    }
    for (int n = 0; n < 20; n++) {
        kill(getpid(), SIGTERM);
        sleep_ms(1);
        CHECK(await_signal(&signals) == SIGTERM);
    }
    report_calls();
}
