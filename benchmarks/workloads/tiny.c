/* Prints the nanoseconds that one step takes, by the program's own clock:
   tiny rdtsc|call|ladder STEPS THREADS
   With `paired`, it prints a call's time over that of two rdtsc instead. */
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

enum { WARM_UP = 200000, BATCH = 20000, MOST_THREADS = 8 };

static const char *kind;
static long steps;
static pthread_barrier_t warm;

/* Long enough for uftrace to patch. */
__attribute__((noipa)) unsigned tiny(unsigned n) { return (n ^ 0x5bd1e995) + 12345; }

#define RUNG __asm__ volatile("add $3, %0" : "+r"(n))

__attribute__((noipa)) unsigned ladder(unsigned n)
{
    RUNG;
    RUNG;
    RUNG;
    RUNG;
    RUNG;
    RUNG;
    RUNG;
    RUNG;
    RUNG;
    RUNG;
    RUNG;
    RUNG;
    RUNG;
    RUNG;
    RUNG;
    RUNG;
    return n;
}

static double now_ns(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return now.tv_sec * 1e9 + now.tv_nsec;
}

__attribute__((noipa)) void take_steps(long count)
{
    unsigned value = 0;
    if (!strcmp(kind, "rdtsc"))
        while (count--)
            __asm__ volatile("rdtsc" ::: "eax", "edx");
    else if (!strcmp(kind, "call"))
        while (count--)
            value = tiny(value);
    else
        while (count--)
            value = ladder(value);
}

/* The two alternate every millisecond or so, since a shared machine's speed changes from second to second. */
static double paired_ratio(void)
{
    double calls_ns = 0, rdtsc_ns = 0;
    for (long done = 0; done < steps; done += BATCH) {
        double start = now_ns();
        kind = "rdtsc";
        take_steps(2 * BATCH);
        double middle = now_ns();
        kind = "call";
        take_steps(BATCH);
        calls_ns += now_ns() - middle;
        rdtsc_ns += middle - start;
    }
    return calls_ns / rdtsc_ns;
}

static void *measure(void *step_ns)
{
    take_steps(WARM_UP);
    pthread_barrier_wait(&warm);
    if (!strcmp(kind, "paired")) {
        *(double *)step_ns = paired_ratio();
        return 0;
    }
    double start = now_ns();
    take_steps(steps);
    *(double *)step_ns = (now_ns() - start) / steps;
    return 0;
}

int main(int argc, char **argv)
{
    int count = argc == 4 ? atoi(argv[3]) : 0;
    if (count < 1 || count > MOST_THREADS)
        return 2;
    kind = argv[1];
    steps = atol(argv[2]);
    puts("start");
    fflush(stdout);

    pthread_t threads[MOST_THREADS];
    double step_ns[MOST_THREADS], sum = 0;
    pthread_barrier_init(&warm, 0, count);
    for (int i = 0; i < count; i++)
        pthread_create(&threads[i], 0, measure, &step_ns[i]);
    for (int i = 0; i < count; i++) {
        pthread_join(threads[i], 0);
        sum += step_ns[i];
    }
    printf("%f\n", sum / count);
    return 0;
}
