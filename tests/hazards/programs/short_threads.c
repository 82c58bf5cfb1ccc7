#include "hazard.h"

enum { AT_ONCE = 10 };

KEEP void work(void) { COUNT(); }

KEEP THREAD_RESULT worker(void *unused)
{
    COUNT();
    for (int n = 0; n < 3; n++)
        work();
    return 0;
}

int main(int argc, char **argv)
{
    thread_handle threads[AT_ONCE];
    for (long started = 0; started < size_argument(argc, argv, 10000); started += AT_ONCE) {
        for (int i = 0; i < AT_ONCE; i++)
            start_thread(threads[i], worker, 0);
        for (int i = 0; i < AT_ONCE; i++)
            join_thread(threads[i]);
    }
    report_calls();
}
