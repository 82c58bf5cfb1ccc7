#include "hazard.h"

enum { THREADS = 64 };
static int arrived;

KEEP unsigned work(unsigned value)
{
    COUNT();
    return value * 1664525 + 1013904223;
}

KEEP THREAD_RESULT worker(void *result)
{
    COUNT();
    ADD(arrived, 1);
    while (ADD(arrived, 0) < THREADS)
        sleep_ms(1);
    for (int n = 0; n < 20000; n++)
        *(unsigned *)result = work(*(unsigned *)result);
    return 0;
}

int main(void)
{
    thread_handle threads[THREADS];
    unsigned results[THREADS];
    for (int i = 0; i < THREADS; i++) {
        results[i] = i;
        start_thread(threads[i], worker, &results[i]);
    }
    for (int i = 0; i < THREADS; i++) {
        join_thread(threads[i]);
        printf("%u\n", results[i]);
    }
    report_calls();
}
