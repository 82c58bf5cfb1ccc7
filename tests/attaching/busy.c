/* Eight threads compute a checksum, round after round, until standard input closes. Every round must give
   the same result. A timer's handler interrupts them, and another thread waits in epoll_wait. */
#define _GNU_SOURCE
#include <errno.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/epoll.h>
#include <sys/time.h>
#include <time.h>
#include <unistd.h>

#define KEEP __attribute__((noinline, noipa))

static volatile int done, wrong, interrupted;

KEEP unsigned mix(unsigned x, unsigned n)
{
    switch (n % 6) {
    case 0: return x * 33 + n;
    case 1: return x ^ x >> 3;
    case 2: return x + 0x9e3779b9;
    case 3: return ~x;
    case 4: return x << 5 | x >> 27;
    default: return x - n;
    }
}

KEEP unsigned one_round(void)
{
    unsigned x = 1;
    for (unsigned n = 0; n < 2000; n++)
        x = mix(mix(x, n), n / 7);
    return x;
}

KEEP void on_timer(int number)
{
    for (volatile int n = 0; n < 2000; n++) {}
}

KEEP void work_until_done(unsigned expected)
{
    while (!done)
        wrong |= one_round() != expected;
}

KEEP void *worker(void *unused)
{
    sigset_t timer;
    sigemptyset(&timer);
    sigaddset(&timer, SIGALRM);
    pthread_sigmask(SIG_UNBLOCK, &timer, 0);
    work_until_done(one_round());
    wrong |= one_round() == 0;
    return 0;
}

KEEP void *waiter(void *descriptor)
{
    struct epoll_event event = {EPOLLIN};
    int poll = (long)descriptor;
    epoll_ctl(poll, EPOLL_CTL_ADD, 0, &event);
    while (epoll_wait(poll, &event, 1, -1) < 0)
        interrupted++;
    return 0;
}

int main(int argc, char **argv)
{
    pthread_t threads[9];
    int workers = atoi(argv[1]), children = argc > 2 ? atoi(argv[2]) : 0;
    struct itimerval every = {{0, 1000}, {0, 1000}};
    sigset_t timer;
    sigemptyset(&timer);
    sigaddset(&timer, SIGALRM);
    sigprocmask(SIG_BLOCK, &timer, 0);
    signal(SIGALRM, on_timer);
    nice(10);
    while (children-- && fork()) {}
    setitimer(ITIMER_REAL, &every, 0);
    pthread_create(threads, 0, waiter, (void *)(long)epoll_create1(0)); /* open before "ready" */
    for (int n = 1; n <= workers; n++)
        pthread_create(threads + n, 0, worker, 0);
    puts("ready");
    fflush(stdout);
    while (getchar() != EOF) {}
    done = 1;
    for (int n = 0; n <= workers; n++)
        pthread_join(threads[n], 0);
    printf("checksum %u, wrong %d, interrupted %d\n", one_round(), wrong, interrupted);
}
