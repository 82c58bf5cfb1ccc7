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

/* Likewise, but it waits in no function of its own. */
APART void relay(long turn) { sink++; if (turn == 49000000) usleep(200000); sink++; }

/* `audit` has a body of its own, though every call of it is inlined. The others wait while it runs. */
static volatile int is_over, lengths[] = {12, 250};
inline __attribute__((always_inline)) void audit(Lock *lock, int ms) { TAKE(*lock); SLEEP(ms); GIVE(*lock); }
extern void audit(Lock *lock, int ms);
THREAD(deposit) {
    while (!is_over) { TAKE(store_lock); GIVE(store_lock); usleep(500); }
    return 0;
}

/* `tidy` comes too often for the profiler to copy every thread's counters. The customers stand still while it
   runs, and otherwise compute and sleep, all in one function. */
static long long queued_ns;
static long long now_ns(void) {
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return time.tv_sec * 1000000000LL + time.tv_nsec;
}
APART void tidy(void) { TAKE(store_lock); SLEEP(40); GIVE(store_lock); }
THREAD(customer) {
    while (!is_over) {
        long long began = now_ns();
        TAKE(store_lock); /* the customers' queue */
        __sync_fetch_and_add(&queued_ns, now_ns() - began);
        GIVE(store_lock);
        STEPS(5000);
        usleep(2000); /* the customers' rest */
    }
    return 0;
}

/* The last call is the shortest of five, and comes just after another. */
APART void hiccup(int ms) { SLEEP(ms); STAY; }
static void hiccups(void) {
    for (int turn = 0; turn < 3; turn++) hiccup(80);
    SLEEP(2000);
    hiccup(50), SLEEP(10), hiccup(30);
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

/* Half of the one long `job` is in `interpret`, and hardly two of its samples there have the same stack. */
#define COMPUTE(ns) for (long until = cpu_ns() + (ns); cpu_ns() < until;) STEPS(200)
APART void evaluate(int depth);
#define OPERATOR(name) APART void name(int depth) { evaluate(depth - 1); sink += __func__[0]; }
OPERATOR(add) OPERATOR(divide) OPERATOR(multiply) OPERATOR(negate) OPERATOR(power) OPERATOR(shift)
APART void operand(void) { COMPUTE(300000); }
APART void evaluate(int depth) {
    static void (*const operators[])(int) = {add, divide, multiply, negate, power, shift};
    depth ? operators[rand() % 6](depth) : operand();
    STAY;
}
APART void interpret(void) { for (long until = cpu_ns() + 500000000; cpu_ns() < until;) evaluate(5); }
APART void prepare(long ns) { COMPUTE(ns); }
APART void job(int is_long) { prepare(is_long ? 500000000 : 10000000); if (is_long) interpret(); STAY; }

/* `passes` does nothing itself, and has more callees than are kept. */
#define PASS(n) APART void pass##n(void) { COMPUTE(3000000); sink += n; }
#define CALL(n) pass##n();
#define TEN(each, n) each(n##0) each(n##1) each(n##2) each(n##3) each(n##4) each(n##5) each(n##6) each(n##7) each(n##8) each(n##9)
#define FIFTY(each, n) TEN(each, n##0) TEN(each, n##1) TEN(each, n##2) TEN(each, n##3) TEN(each, n##4)
FIFTY(PASS, 1) FIFTY(PASS, 2) FIFTY(PASS, 3) FIFTY(PASS, 4)
APART void passes(void) { FIFTY(CALL, 1) FIFTY(CALL, 2) FIFTY(CALL, 3) FIFTY(CALL, 4) STAY; }

int main(int argc, char **argv) {
    Thread pool[4];
    if (!strcmp(argv[1], "restless")) restless();
    if (!strcmp(argv[1], "fitful")) fitful();
    if (!strcmp(argv[1], "mixed")) mixed();
    if (!strcmp(argv[1], "batches")) batches();
    for (int turn = 0; turn < 30 && !strcmp(argv[1], "back to back"); turn++) batch(), turn % 15 || usleep(40000);
    if (argc > 2) tiny();
    if (!strcmp(argv[1], "passes")) passes();
    for (int turn = 0; turn < 60 && !strcmp(argv[1], "jobs"); turn++) job(turn == 59);
    if (!strcmp(argv[1], "frequent")) for (long turn = 0; turn < 50000000; turn++) handle(turn);
    if (!strcmp(argv[1], "relays")) for (long turn = 0; turn < 50000000; turn++) relay(turn);
    if (!strcmp(argv[1], "audits")) {
        START(pool[0], deposit);
        for (int turn = 0; turn < 40; turn++) audit(&store_lock, lengths[turn == 30]), SLEEP(15);
        is_over = 1;
        JOIN(pool[0]);
    }
    if (!strcmp(argv[1], "hiccups")) hiccups();
    if (!strcmp(argv[1], "tidies")) {
        for (int each = 0; each < 4; each++) START(pool[each], customer);
        for (int turn = 0; turn < 60; turn++) SLEEP(40), tidy();
        is_over = 1;
        for (int each = 0; each < 4; each++) JOIN(pool[each]);
        printf("%lld\n", queued_ns);
    }
    if (!strcmp(argv[1], "pool")) {
        for (int each = 0; each < 4; each++) START(pool[each], serve);
        for (int each = 0; each < 4; each++) JOIN(pool[each]);
    }
    return 0;
}
