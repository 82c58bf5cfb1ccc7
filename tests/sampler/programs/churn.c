/* Two threads make short ones as fast as they can, so that threads end on two CPUs at once.
   churn COUNT [wait]: each makes COUNT. Prints the longest life and the short threads' CPU time, in ns. */
#define _GNU_SOURCE
#include "work.h"
#include <pthread.h>
#include <stdatomic.h>

enum { MAKERS = 2, AT_ONCE = 8 };
static int each;
static atomic_long cpu_ns;
static pthread_barrier_t start;

static long read_ns(clockid_t clock) {
    struct timespec now;
    clock_gettime(clock, &now);
    return now.tv_sec * 1000000000 + now.tv_nsec;
}

KEEP void *job(void *unused) {
    cpu_ns += read_ns(CLOCK_THREAD_CPUTIME_ID);
    return NULL;
}

KEEP void *make(void *longest) {
    pthread_barrier_wait(&start);
    for (int made = 0; made < each; made += AT_ONCE) {
        pthread_t threads[AT_ONCE];
        long began = read_ns(CLOCK_MONOTONIC);
        for (int i = 0; i < AT_ONCE; i++) pthread_create(threads + i, NULL, job, NULL);
        for (int i = 0; i < AT_ONCE; i++) pthread_join(threads[i], NULL);
        long took = read_ns(CLOCK_MONOTONIC) - began;
        if (took > *(long *)longest) *(long *)longest = took;
    }
    return NULL;
}

int main(int count, char **arguments) {
    pthread_t makers[MAKERS];
    long longest[MAKERS] = {0};
    each = atoi(arguments[1]);
    pthread_barrier_init(&start, NULL, MAKERS + 1);
    for (int i = 0; i < MAKERS; i++) pthread_create(makers + i, NULL, make, longest + i);
    if (count > 2) {
        puts("ready");
        fflush(stdout);
        getchar();
    }
    pthread_barrier_wait(&start);
    for (int i = 0; i < MAKERS; i++) pthread_join(makers[i], NULL);
    printf("%ld %ld\n", longest[0] > longest[1] ? longest[0] : longest[1], (long)cpu_ns);
}
