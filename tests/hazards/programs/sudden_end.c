/* Ends inside two open calls, in the way that its argument names. */
#include "hazard.h"

static int *volatile nowhere;

KEEP void work(void) { COUNT(); }

KEEP void overflow(volatile char *above)
{
    volatile char frame[512];
    frame[0] = *above;
    if (!nowhere)
        overflow(frame);
    BARRIER();
}

KEEP void finish(const char *how)
{
    COUNT();
    sleep_ms(20);
    report_calls();
    if (!strcmp(how, "crash"))
        *nowhere = 1;
    if (!strcmp(how, "abort"))
        abort();
    if (!strcmp(how, "overflow"))
        overflow(&(char){0});
#ifndef _WIN32
    if (!strcmp(how, "kill"))
        raise(SIGKILL);
#endif
    _exit(3);
}

int main(int argc, char **argv)
{
    COUNT();
    for (int n = 0; n < 5000; n++)
        work();
    finish(argv[1]);
    return 0;
}
