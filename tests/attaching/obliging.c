/* Prints its pid, then does what each letter of its input says, and answers with a line. */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#define KEEP __attribute__((noinline, noipa))

static volatile long ticks, interrupts;
static int gate[2];

KEEP void tick(void) { ticks++; }

KEEP void burst(void)
{
    for (int n = 0; n < 100; n++)
        tick();
}

KEEP void count_interrupt(int number) { interrupts++; }

/* Nothing can stop a thread while it waits for the child of its vfork. */
KEEP void *wait_in_vfork(void *unused)
{
    char byte;
    if (!vfork()) {
        syscall(SYS_write, 1, "stuck\n", 6);
        syscall(SYS_read, gate[0], &byte, 1);
        syscall(SYS_exit, 0);
    }
    wait(0);
    return 0;
}

/* Each thread starts the next, and ends. */
KEEP void *relay(void *unused)
{
    pthread_t next;
    tick();
    pthread_detach(pthread_self());
    while (pthread_create(&next, 0, relay, 0)) {}
    return 0;
}

int main(void)
{
    pthread_t thread;
    int letter;
    setlinebuf(stdout);
    pipe(gate);
    printf("%d\n", getpid());
    while ((letter = getchar()) != EOF) {
        long answer = 0;
        if (letter == 'b') burst(), answer = ticks;
        if (letter == 'h') signal(SIGINT, count_interrupt), answer = interrupts;
        if (letter == 'l') answer = dlopen("libm.so.6", RTLD_NOW) != 0;
        if (letter == 'r') pthread_create(&thread, 0, relay, 0);
        if (letter == 'f' && !(answer = fork()))
            for (;;) tick(), usleep(1000);
        if (letter == 'v') {
            pthread_create(&thread, 0, wait_in_vfork, 0);
            continue;
        }
        if (letter == 'u') write(gate[1], "", 1), pthread_join(thread, 0);
        printf("%ld\n", answer);
    }
    puts("finished");
}
