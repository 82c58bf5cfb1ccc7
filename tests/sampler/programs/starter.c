/* Works in short spells, and starts a thread after each. Prints the nanoseconds of CPU time that the work took. */
#define _GNU_SOURCE
#include <pthread.h>
#include <sched.h>
#include <stdio.h>
#include <time.h>

static long cpu_ns(void)
{
    struct timespec now;
    clock_gettime(CLOCK_THREAD_CPUTIME_ID, &now);
    return now.tv_sec * 1000000000L + now.tv_nsec;
}

static void *brief(void *unused) { return unused; }

__attribute__((noipa)) void work(void)
{
    for (volatile int turn = 0; turn < 150000; turn++)
        ;
}

static void *start_threads(void *unused)
{
    long worked_ns = 0;
    while (worked_ns < 600000000) {
        long began = cpu_ns();
        pthread_t thread;
        work();
        worked_ns += cpu_ns() - began;
        pthread_create(&thread, 0, brief, 0);
        pthread_join(thread, 0);
    }
    printf("%ld\n", worked_ns);
    return unused;
}

int main(int argc, char **argv)
{
    pthread_t starter;
    cpu_set_t one_cpu;
    CPU_ZERO(&one_cpu);
    CPU_SET(sched_getcpu(), &one_cpu);
    sched_setaffinity(0, sizeof one_cpu, &one_cpu);
    if (argv[1][0] == 'm')
        return start_threads(0) != 0;
    pthread_create(&starter, 0, start_threads, 0);
    pthread_join(starter, 0);
}
