/* A thread's first hooked call is on a fiber, which is deleted with that call still open. */
#include "hazard.h"

static void *scheduler;

KEEP void leaf(void) { COUNT(); }

KEEP void job(void)
{
    COUNT();
    leaf();
    SwitchToFiber(scheduler);
    BARRIER();
}

KEEP void WINAPI unhooked_start(void *unused)
{
    job();
    BARRIER();
}

KEEP THREAD_RESULT unhooked_worker(void *unused)
{
    void *fibers[20];
    scheduler = ConvertThreadToFiber(0);
    for (int n = 0; n < 20; n++)
        fibers[n] = CreateFiberEx(0, 65536, 0, unhooked_start, 0);
    for (int n = 0; n < 20; n++) {
        void *fiber = fibers[unused ? n : 19 - n];
        SwitchToFiber(fiber);
        DeleteFiber(fiber);
    }
    leaf();
    return 0;
}

int main(void)
{
    thread_handle other;
    for (uintptr_t upwards = 0; upwards < 2; upwards++) {
        start_thread(other, unhooked_worker, (void *)upwards);
        join_thread(other);
    }
    report_calls();
}
