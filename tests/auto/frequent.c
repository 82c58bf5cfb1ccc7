/* Functions that are called far too often to time, beside ones that are not. The argument names what to run.
   It prints "NAME VALUE" for what it has counted or measured itself. */
#define _GNU_SOURCE
#include <pthread.h>
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

#define APART __attribute__((noinline, noclone, noipa))
#define WITHIN static inline __attribute__((always_inline))
#define MS 1000000LL

static volatile unsigned sink;

WITHIN long long read_clock(clockid_t clock) {
    struct timespec time;
    clock_gettime(clock, &time);
    return time.tv_sec * 1000 * MS + time.tv_nsec;
}
#define NOW() read_clock(CLOCK_MONOTONIC)
#define CPU() read_clock(CLOCK_THREAD_CPUTIME_ID)
#define SAY(name, value) printf("%s %lld\n", name, (long long)(value))

/* Each step waits for the one before, so equal numbers of steps take equal times wherever they are. */
#define STEPS(count) for (int step = 0; step < (count); step++) __asm__ volatile("pause")

APART void tiny(void) { sink++; }
WITHIN void heat(long count) { for (long turn = 0; turn < count; turn++) tiny(); }

/* shares: ten functions, with calls of the same length. The nth is called n times as often as the first. */
#define SHARE(n) APART void share_##n(int steps) { STEPS(steps); }
SHARE(1) SHARE(2) SHARE(3) SHARE(4) SHARE(5) SHARE(6) SHARE(7) SHARE(8) SHARE(9) SHARE(10)
static void (*const sharers[])(int) = {share_1, share_2, share_3, share_4, share_5,
                                       share_6, share_7, share_8, share_9, share_10};
APART void shares(void) {
    /* Once some have lost their timers, the others' would be cheap enough to keep. These empty calls cost them all theirs. */
    heat(300000);
    for (int n = 1; n <= 10; n++)
        for (int turn = 0; turn < 50000; turn++) sharers[n - 1](0);
    for (int round = 0; round < 3000; round++)
        for (int n = 1; n <= 10; n++)
            for (int turn = 0; turn < 7 * n; turn++) sharers[n - 1](12);
}

/* handler: 2 us, 5,000 times a second, with frequent calls in between and one stall. */
APART void handler(int stalls) {
    long long end = NOW() + 2000;
    if (stalls) usleep(50000);
    while (NOW() < end) {}
}
APART void serve(void) {
    long long next = NOW();
    for (int request = 0; request < 6000; request++) {
        for (next += 200000; NOW() < next;) heat(100);
        handler(request == 5000);
        if (request == 5000) next = NOW();
    }
}

/* mixed: one function calls a frequent one, sleeps and spins, each on a line of its own. */
APART void mixed(void) {
    long long began, slept, spun;
    heat(20000000);
    began = NOW();
    usleep(200000); /* sleeps */
    slept = NOW();
    do { STEPS(50); } while (NOW() < slept + 200 * MS); /* spins */
    spun = NOW();
    SAY("sleeps", slept - began);
    SAY("spins", spun - slept);
}

/* rivalled: two equal loops of frequent calls. During the first, another thread wants the processor too. */
static volatile int is_rivalled = 1;
APART void *rival(void *unused) { while (is_rivalled) STEPS(50); return unused; }
APART void contested(int steps) { STEPS(steps); }
APART void alone(int steps) { STEPS(steps); }
APART void rivalled(void) {
    long long began, between;
    pthread_t thread;
    cpu_set_t here;
    CPU_ZERO(&here);
    CPU_SET(sched_getcpu(), &here);
    sched_setaffinity(0, sizeof here, &here);
    for (int turn = 0; turn < 300000; turn++) { contested(0); alone(0); } /* so that both lose their timers */
    pthread_create(&thread, 0, rival, 0);
    for (began = NOW(); NOW() < began + 600 * MS;) for (int turn = 0; turn < 1000; turn++) contested(12);
    is_rivalled = 0;
    for (between = NOW(); NOW() < between + 600 * MS;) for (int turn = 0; turn < 1000; turn++) alone(12);
    SAY("alone", NOW() - between);
    SAY("contested", between - began);
}

/* hidden: the rare functions are not on the stack of a sample, or lie within a recursion of frequent ones. */
/* Its turns are long, since a counter in each would add to the time that the program measures. */
APART void pausing(long count) { for (; count > 0; count -= 50) __asm__ volatile(".rept 50; pause; .endr"); }
APART void by_tail_call(long count) { pausing(count); }
APART void napping(void) { usleep(100000); }
APART void again(int depth);
APART void between(void) { again(0); sink++; }
APART void again(int depth) {
    if (depth > 0) between();
    else if (depth == 0) for (int turn = 0; turn < 300000; turn++) again(-1);
    else STEPS(12);
    sink++;
}
APART void hidden(void) {
    long long began;
    for (int turn = 0; turn < 300000; turn++) pausing(0);
    began = NOW();
    by_tail_call(12000000); /* so long that the calls above are little of the time in `pausing` */
    SAY("by_tail_call", NOW() - began);
    began = NOW();
    napping();
    SAY("napping", NOW() - began);
    began = NOW();
    again(1);
    SAY("again", NOW() - began);
}

/* early: frequent at the start, and rare afterwards. */
APART void early(void) {
    heat(1000000);
    for (int turn = 0; turn < 1500; turn++) { usleep(1000); tiny(); }
}

/* pool: one thread computes, and another only waits for it. */
APART void *idle(void *pipe_end) { char byte; return (void *)read(*(int *)pipe_end, &byte, 1); }
APART void compute(void) { STEPS(10000000); }
WITHIN long long ready_ns(void) {
    long long ready;
    FILE *file = fopen("/proc/thread-self/schedstat", "r");
    if (fscanf(file, "%*d %lld", &ready) != 1) abort();
    fclose(file);
    return ready;
}
APART void pool(void) {
    int ends[2];
    pthread_t thread;
    long long began, ready;
    if (pipe(ends)) abort();
    pthread_create(&thread, 0, idle, ends);
    ready = ready_ns(), began = CPU();
    compute();
    began = CPU() - began, ready = ready_ns() - ready;
    SAY("compute", began), SAY("ready", ready);
    close(ends[1]);
    pthread_join(thread, 0);
}

/* sites: each kind of call, to one callee, each a different number of times. */
static long compared;
APART int callee(const void *one, const void *other) { compared++; return *(int *)one - *(int *)other; }
static int (*volatile pointer)(const void *, const void *) = callee;
static int numbers[50000];
APART int jumps(void) { return callee(numbers, numbers); }
APART int jumps_indirectly(void) { return pointer(numbers, numbers); }
static int (*volatile jumpers[])(void) = {jumps, jumps_indirectly};
APART void sites(void) {
    for (int turn = 0; turn < 300000; turn++) sink += callee(numbers, numbers); /* direct */
    for (int turn = 0; turn < 200000; turn++) sink += pointer(numbers, numbers); /* indirect */
    for (int turn = 0; turn < 150000; turn++) sink += jumpers[turn % 3 == 0](); /* jumpers */
    for (int at = 0; at < 50000; at++) numbers[at] = at * 7919 % 50021;
    compared = 0;
    qsort(numbers, 50000, sizeof(int), callee);
    SAY("compared", compared);
}

/* calls: brief computing and brief system calls take turns, and then brief sleeps. */
APART void brief(void) { STEPS(16); }
APART void asking(void) { getppid(); sink++; }
APART void dozing(void) { usleep(100); sink++; }
APART void calls(void) {
    long long began, asked, computed = 0, dozed = 0;
    heat(1000000); /* past the first events, which cost more */
    for (int round = 0; round < 400; round++) { /* short, so that both loops meet the machine at the same speed */
        began = CPU();
        for (int turn = 0; turn < 5000; turn++) asking();
        asked = CPU();
        for (int turn = 0; turn < 5000; turn++) brief(), asking();
        computed += CPU() - asked - (asked - began);
    }
    SAY("brief", computed);
    for (int turn = 0; turn < 1500; turn++) {
        began = NOW();
        dozing();
        dozed += NOW() - began;
    }
    SAY("dozing", dozed);
}

/* deep: one long recursion of a frequent function. */
APART int fibonacci(int n) { int sum = n < 2 ? n : fibonacci(n - 1) + fibonacci(n - 2); sink++; return sum; }
APART void deep(void) { fibonacci(36); }

/* crowd: short threads by the thousand, each with frequent calls. */
APART void *member(void *unused) { heat(20000); return unused; }
APART void crowd(void) {
    for (int round = 0; round < 400; round++) {
        pthread_t threads[3];
        for (int at = 0; at < 3; at++) pthread_create(threads + at, 0, member, 0);
        for (int at = 0; at < 3; at++) pthread_join(threads[at], 0);
    }
}

/* requests: each has a thread, which computes and then sleeps too briefly for a sample. */
static long long computed, awaited;
static int answer_steps = 3000, await_us = 300;
APART void answer(void) { STEPS(answer_steps); }
APART void await(void) { usleep(await_us); sink++; }
APART void *request(void *unused) {
    long long began = CPU(), answered;
    answer();
    answered = CPU();
    await();
    __sync_fetch_and_add(&awaited, CPU() - answered);
    __sync_fetch_and_add(&computed, answered - began);
    return unused;
}
APART void requests(void) {
    pthread_t thread;
    for (int turn = 0; turn < 2500; turn++) pthread_create(&thread, 0, request, 0), pthread_join(thread, 0);
    SAY("answer", computed);
    SAY("all", read_clock(CLOCK_PROCESS_CPUTIME_ID));
}

/* batches: eight requests at a time, so that they also wait for a processor. */
APART void batches(void) {
    pthread_t threads[8];
    answer_steps = 16000, await_us = 3000;
    for (int round = 0; round < 400; round++) {
        for (int at = 0; at < 8; at++) pthread_create(threads + at, 0, request, 0);
        for (int at = 0; at < 8; at++) pthread_join(threads[at], 0);
    }
    SAY("answer", computed);
    SAY("await", awaited);
}

static char *volatile kept;
APART void *lose(void *unused) { kept = strdup("never freed"); kept = 0; return unused; }
APART void leak(void) {
    pthread_t thread; /* its stack is gone at the end, with any copy of the address */
    pthread_create(&thread, 0, lose, 0);
    pthread_join(thread, 0);
    heat(10000000);
}

int main(int count, char **words) {
#define RUN(name) if (!strcmp(words[1], #name)) name();
    RUN(shares) RUN(serve) RUN(mixed) RUN(hidden) RUN(early) RUN(pool) RUN(sites) RUN(crowd)
    RUN(leak) RUN(calls) RUN(deep) RUN(rivalled) RUN(requests) RUN(batches)
    return 0;
}
