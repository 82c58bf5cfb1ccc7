/* The process ends with its last thread, so a thread of the profiler would keep it alive. */
#include "hazard.h"

static thread_handle main_thread;

KEEP void work(void) { COUNT(); }

KEEP void *survivor(void *unused)
{
    COUNT();
    join_thread(main_thread);
    sleep_ms(50);
    for (int n = 0; n < 1000; n++)
        work();
    report_calls();
    return 0;
}

int main(void)
{
    COUNT();
    thread_handle thread;
    main_thread = pthread_self();
    start_thread(thread, survivor, 0);
    pthread_exit(0);
}
