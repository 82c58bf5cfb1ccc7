/* Fibers yield from inside calls, and the last turns of each run on another thread. */
#include "hazard.h"

enum { FIBERS = 4, STACK = 8192, TURNS = 500 };
static int current;
static long sum;
static void fiber_body(void);

#ifdef _WIN32
static void *fibers[FIBERS], *scheduler;
static void WINAPI fiber_start(void *unused) { fiber_body(); }
#define create_fiber(i) (fibers[i] = CreateFiber(STACK, fiber_start, 0))
#define become_scheduler() (scheduler = ConvertThreadToFiber(0))
#define resume(i) SwitchToFiber(fibers[i])
#define yield() SwitchToFiber(scheduler)
#else
#include <ucontext.h>
static ucontext_t fibers[FIBERS], scheduler;
static void create_fiber(int i)
{
    getcontext(&fibers[i]);
    fibers[i].uc_stack.ss_sp = malloc(STACK);
    fibers[i].uc_stack.ss_size = STACK;
    makecontext(&fibers[i], fiber_body, 0);
}
#define become_scheduler()
#define resume(i) swapcontext(&scheduler, &fibers[i])
#define yield() swapcontext(&fibers[current], &scheduler)
#endif

KEEP void leaf(void)
{
    COUNT();
    sum = sum * 3 % 10007 + current;
}

KEEP void step(void)
{
    COUNT();
    leaf();
    yield();
    leaf();
    BARRIER();
}

KEEP static void fiber_body(void)
{
    COUNT();
    for (;;)
        step();
}

KEEP THREAD_RESULT schedule(void *unused)
{
    COUNT();
    become_scheduler();
    for (int turn = 0; turn < TURNS; turn++)
        for (current = 0; current < FIBERS; current++)
            resume(current);
    return 0;
}

int main(void)
{
    thread_handle other;
    for (int i = 0; i < FIBERS; i++)
        create_fiber(i);
    schedule(0);
    start_thread(other, schedule, 0);
    join_thread(other);
    printf("%ld\n", sum);
    report_calls();
}
