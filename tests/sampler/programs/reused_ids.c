/* Short threads, and then long ones with the same ids. It must run in a pid namespace of its own.
   reused_ids COUNT usually|silently: how the short ones end. Prints their longest life, in ns. */
#define _GNU_SOURCE
#include "work.h"
#include <pthread.h>
#include <string.h>
#include <sys/syscall.h>

static const char *how;

static long now_ns(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return now.tv_sec * 1000000000 + now.tv_nsec;
}

static void next_id_is(int id) {
    FILE *file = fopen("/proc/sys/kernel/ns_last_pid", "w");
    if (!file || fprintf(file, "%d", id - 1) < 0 || fclose(file)) exit(2);
}

KEEP void *brief(void *unused) {
    usleep(2000);
    if (!strcmp(how, "silently")) syscall(SYS_exit, 0);
    return NULL;
}

KEEP void *lasting(void *unused) {
    BURN(20);
    usleep(1500000);
    return NULL;
}

int main(int count, char **arguments) {
    enum { FIRST = 1000, LASTING = 10 };
    int brief_ones = atoi(arguments[1]);
    long longest = 0;
    pthread_t threads[LASTING];
    how = arguments[2];
    next_id_is(FIRST);
    pthread_setname_np(pthread_self(), "brief");
    for (int i = 0; i < brief_ones; i++) {
        long began = now_ns();
        pthread_create(threads, NULL, brief, NULL);
        pthread_join(threads[0], NULL);
        if (now_ns() - began > longest) longest = now_ns() - began;
    }
    usleep(50000); /* an id is free a moment after its thread is joined */
    next_id_is(FIRST + brief_ones - LASTING);
    pthread_setname_np(pthread_self(), "lasting");
    for (int i = 0; i < LASTING; i++) pthread_create(threads + i, NULL, lasting, NULL);
    pthread_setname_np(pthread_self(), "main");
    for (int i = 0; i < LASTING; i++) pthread_join(threads[i], NULL);
    printf("%ld\n", longest);
}
