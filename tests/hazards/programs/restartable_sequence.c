/* Threads on one processor add to a counter in a restartable sequence. The kernel must restart each one that
   it interrupts, or an addition is lost. */
#include "hazard.h"
#include <sched.h>
#include <sys/rseq.h>

enum { THREADS = 3, TURNS = 30000 };
static long counter;

KEEP int try_to_add(struct rseq *area)
{
    int was_done = 0;
    __asm__ volatile(".pushsection __rseq_cs, \"aw\"; .balign 32; 3: .long 0, 0; .quad 1f, 2f - 1f, 4f; .popsection;"
                     "lea 3b(%%rip), %%rax; mov %%rax, 8(%2);"
                     "1: mov %1, %%rax; .rept 30; pause; .endr; inc %%rax; mov %%rax, %1; 2: mov $1, %0; 5:"
                     ".pushsection __rseq_failure, \"ax\"; .byte 0x0f, 0xb9, 0x3d; .long 0x53053053; 4: jmp 5b;"
                     ".popsection"
                     : "+r"(was_done), "+m"(counter) : "r"(area) : "rax", "memory", "cc");
    return was_done;
}

KEEP void add(struct rseq *area)
{
    COUNT();
    while (!try_to_add(area))
        continue;
}

KEEP void *worker(void *unused)
{
    char *thread_pointer;
    __asm__("mov %%fs:0, %0" : "=r"(thread_pointer));
    for (int turn = 0; turn < TURNS; turn++)
        add((struct rseq *)(thread_pointer + __rseq_offset));
    return 0;
}

int main(void)
{
    cpu_set_t one;
    thread_handle threads[THREADS];
    CPU_ZERO(&one);
    CPU_SET(sched_getcpu(), &one);
    CHECK(__rseq_size && !sched_setaffinity(0, sizeof one, &one));
    for (int i = 0; i < THREADS; i++)
        start_thread(threads[i], worker, 0);
    for (int i = 0; i < THREADS; i++)
        join_thread(threads[i]);
    CHECK(counter == THREADS * TURNS);
    report_calls();
}
