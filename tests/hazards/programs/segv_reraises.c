/* A crash reporter: it writes its report, restores the earlier action and raises the signal again. */
#include "hazard.h"

static int *volatile nowhere;
static struct sigaction earlier;

KEEP void on_fault(int number)
{
    COUNT();
    puts("crash report");
    report_calls();
    sigaction(number, &earlier, 0);
    raise(number);
}

KEEP void faulter(void)
{
    COUNT();
    *nowhere = 1;
}

int main(void)
{
    struct sigaction action = {.sa_handler = on_fault};
    sigaction(SIGSEGV, &action, &earlier);
    faulter();
}
