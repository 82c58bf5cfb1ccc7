#include "hazard.h"

KEEP void work(void) { COUNT(); }

int main(void)
{
    COUNT();
    for (int n = 0; n < 1000; n++)
        work();
    report_calls();
    execl("/bin/sh", "sh", "-c", "sleep 0.3; echo replaced; exit 4", (char *)0);
    return 127;
}
