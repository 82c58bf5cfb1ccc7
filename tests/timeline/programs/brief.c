/* Each request has a thread of its own. Most are over too soon for a sample; one is slow. */
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>
#include <unistd.h>

#define APART __attribute__((noipa))

static volatile unsigned sink;

static long long now_ns(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return now.tv_sec * 1000000000LL + now.tv_nsec;
}

APART void parse(void) {
    unsigned hash = sink;
    for (int step = 0; step < 50000; step++) hash = hash * 31 + (hash >> 3);
    sink = hash;
}

APART void retry(void) { usleep(250000); sink++; }

APART void *request(void *is_slow) {
    parse();
    if (is_slow) retry();
    return 0;
}

APART void serve(int count, int slow) {
    for (int number = 0; number < count; number++) {
        pthread_t thread;
        pthread_create(&thread, 0, request, number == slow ? &thread : 0);
        pthread_join(thread, 0);
    }
}

APART void batch(int count) { serve(count, -1); sink++; }

/* Its threads begin while the profiler writes those of `serve`. It prints the longest that a call was held up. */
APART long long tick(void) { long long began = now_ns(); batch(5); usleep(20000); return now_ns() - began; }

/* Threads that overlap, so that the later ones take over several blocks. */
APART void *reader(void *is_slow) { usleep(500); parse(); if (is_slow) retry(); return 0; }
APART void *writer(void *unused) { usleep(500); parse(); sink++; return 0; }

static void together(void *(*work)(void *), int slow) {
    pthread_t threads[8];
    for (int at = 0; at < 8; at++) pthread_create(threads + at, 0, work, at == slow ? threads : 0);
    for (int at = 0; at < 8; at++) pthread_join(threads[at], 0);
}

APART void reads(int slow) { together(reader, slow); sink++; }
APART void writes(void) { together(writer, -1); sink++; }

int main(int count, char **words) {
    int requests = atoi(words[2]);
    if (words[1][0] == 's') serve(requests, requests - 10);
    if (words[1][0] == 'b') {
        for (int round = 0; round < 40; round++) batch(requests / 40);
    }
    if (words[1][0] == 't') {
        long long longest = 0;
        serve(requests, -1);
        for (int round = 0; round < 10; round++) {
            long long began = now_ns(), held = -tick();
            held += now_ns() - began;
            if (held > longest) longest = held;
            usleep(300000);
        }
        printf("%lld\n", longest);
    }
    for (int round = 0; words[1][0] == 'o' && round < requests / 16; round++) {
        reads(round == requests / 20 ? 5 : -1);
        writes();
    }
    usleep(100000);
    return 0;
}
