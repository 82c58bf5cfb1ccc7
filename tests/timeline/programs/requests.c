/* Requests that are hard to explain. The argument chooses one, and the program prints what it has measured. */
#include "portable.h"
#include <sys/prctl.h>
#include <time.h>

static Lock queue_lock, store_lock;
static volatile long sink;

static long cpu_ns(void) {
    struct timespec now;
    clock_gettime(CLOCK_THREAD_CPUTIME_ID, &now);
    return now.tv_sec * 1000000000L + now.tv_nsec;
}

/* The thread sleeps so often that no look at it finds it waiting for a processor twice in a row. */
APART void restless(void) {
    long began = cpu_ns();
    for (int turn = 0; turn < 600; turn++) {
        for (long until = cpu_ns() + 400000; cpu_ns() < until;) STEPS(200);
        usleep(1);
    }
    printf("%ld\n", cpu_ns() - began);
}

/* Each sleep is over before its stack can be copied. It prints its time off the CPU. */
APART void fitful(void) {
    struct timespec began, ended;
    long used = cpu_ns();
    prctl(PR_SET_TIMERSLACK, 1);
    clock_gettime(CLOCK_MONOTONIC, &began);
    for (int turn = 0; turn < 20000; turn++) usleep(40);
    clock_gettime(CLOCK_MONOTONIC, &ended);
    printf("%ld\n", (ended.tv_sec - began.tv_sec) * 1000000000L + ended.tv_nsec - began.tv_nsec - (cpu_ns() - used));
}

/* Counting the calls of `tiny` takes longer than they do. */
APART void tiny(void) { sink++; }
APART void many_calls(void) { for (long turn = 0; turn < 60000000; turn++) tiny(); }
APART void one_loop(void) { for (long until = cpu_ns() + 200000000; cpu_ns() < until;) STEPS(2000); }
APART void mixed(void) { many_calls(); one_loop(); STAY; }

/* A worker is mostly seen computing, beneath a function that has given its own lock back. */
APART void compute(void) { for (long until = cpu_ns() + 300000; cpu_ns() < until;) STEPS(200); }
APART void store(void) { TAKE(store_lock); usleep(700); GIVE(store_lock); STAY; }
THREAD(serve) {
    for (int turn = 0; turn < 200; turn++) {
        TAKE(queue_lock);
        sink++;
        GIVE(queue_lock);
        compute();
        store();
    }
    return 0;
}

/* `handle` is too frequent to time, and one late call of it stalls. */
APART void back_off(void) { usleep(200000); STAY; }
APART void handle(long turn) { sink++; if (turn == 49000000) back_off(); sink++; }

/* `audit` has a body of its own, though every call of it is inlined. The others wait while it runs. */
static volatile int is_over, lengths[] = {12, 250};
inline __attribute__((always_inline)) void audit(Lock *lock, int ms) { TAKE(*lock); SLEEP(ms); GIVE(*lock); }
extern void audit(Lock *lock, int ms);
THREAD(deposit) {
    while (!is_over) { TAKE(store_lock); GIVE(store_lock); usleep(500); }
    return 0;
}

/* The lines' timers rest only after a while, so they make the first run of `batch` far longer than the others. */
static inline __attribute__((always_inline)) void batch(void) {
    STEPS(100000);
    for (long turn = 0; turn < 1000000; turn++) {
        sink += turn;
        sink ^= 5;
        sink *= 3;
    }
}
APART void batches(void) {
    for (int turn = 0; turn < 12; turn++) batch(), SLEEP(20);
    tiny();
    sink++;
}

int main(int argc, char **argv) {
    Thread pool[4];
    if (!strcmp(argv[1], "restless")) restless();
    if (!strcmp(argv[1], "fitful")) fitful();
    if (!strcmp(argv[1], "mixed")) mixed();
    if (!strcmp(argv[1], "batches")) batches();
    for (int turn = 0; turn < 30 && !strcmp(argv[1], "back to back"); turn++) batch(), turn % 15 || usleep(40000);
    if (argc > 2) tiny();
    if (!strcmp(argv[1], "frequent")) for (long turn = 0; turn < 50000000; turn++) handle(turn);
    if (!strcmp(argv[1], "audits")) {
        START(pool[0], deposit);
        for (int turn = 0; turn < 40; turn++) audit(&store_lock, lengths[turn == 30]), SLEEP(15);
        is_over = 1;
        JOIN(pool[0]);
    }
    if (!strcmp(argv[1], "pool")) {
        for (int each = 0; each < 4; each++) START(pool[each], serve);
        for (int each = 0; each < 4; each++) JOIN(pool[each]);
    }
    return 0;
}
