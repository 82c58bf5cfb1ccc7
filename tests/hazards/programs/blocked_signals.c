/* With every signal blocked, a breakpoint or a fault in a probe would kill the program. */
#include "hazard.h"

#include <setjmp.h>

KEEP unsigned step(unsigned n, jmp_buf escape)
{
    COUNT();
    switch (n % 7) {
    case 0: return n + 3;
    case 1: return n * 5;
    case 2: return n ^ 99;
    case 3: longjmp(escape, 1);
    case 4: return n >> 1;
    default: return ~n;
    }
}

KEEP void *worker(void *result)
{
    COUNT();
    jmp_buf escape;
    for (volatile unsigned n = 0; n < 2000; n++)
        if (setjmp(escape) == 0)
            *(volatile unsigned *)result += step(n, escape);
    return 0;
}

int main(void)
{
    sigset_t all;
    sigfillset(&all);
    sigprocmask(SIG_SETMASK, &all, 0);
    thread_handle threads[4];
    unsigned results[4] = {0};
    for (int i = 0; i < 4; i++)
        start_thread(threads[i], worker, &results[i]);
    for (int i = 0; i < 4; i++) {
        join_thread(threads[i]);
        printf("%u\n", results[i]);
    }
    report_calls();
}
