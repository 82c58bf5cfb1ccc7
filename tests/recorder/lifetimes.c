/* Threads, children and signals that come and go without a word to the profiler. */
#include <dlfcn.h>
#include <fcntl.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

static volatile int has_burnt, interrupts;

void burn_then(int (*end)(void)) {
    struct timespec used;
    do clock_gettime(CLOCK_THREAD_CPUTIME_ID, &used);
    while (used.tv_nsec < 100000000);
    has_burnt = 1;
    end();
}

int leave(void) { _exit(0); }

void *burn_and_stay(void *unused) { return burn_then(pause), unused; }

void burn_and_leave(void) { burn_then(leave); }

void cut_off(void) {
    pthread_t thread;
    if (!fork()) burn_and_leave();
    pthread_create(&thread, 0, burn_and_stay, 0);
    wait(0);
    while (!has_burnt) usleep(1000);
    usleep(100000);
}

void note_interrupt(int number) { interrupts++; }

void count_interrupts(void) {
    signal(SIGINT, note_interrupt);
    do printf("%d\n", interrupts), fflush(stdout);
    while (getchar() != EOF);
}

/* With the profiler stopped, the child is sure to be waiting for it when it is killed. */
void kill_a_loading_child(void) {
    pid_t child;
    kill(getppid(), SIGSTOP);
    if (!(child = fork())) dlopen("libm.so.6", RTLD_NOW), pause();
    usleep(300000);
    kill(child, SIGKILL);
    wait(0);
    kill(getppid(), SIGCONT);
    puts(dlopen("libm.so.6", RTLD_NOW) ? "loaded" : dlerror());
}

void load_unattended(void) {
    kill(getppid(), SIGSTOP);
    usleep(100000);
    dlopen("libm.so.6", RTLD_NOW);
    kill(getppid(), SIGCONT);
}

void list_descriptors(void) {
    for (int descriptor = 0; descriptor < 1000; descriptor++)
        if (fcntl(descriptor, F_GETFD) >= 0) printf("%d ", descriptor);
    puts("");
}

int crash(void) { abort(); }

void outlive_an_exec(int (*end)(void)) {
    execlp("no such program", "", (char *)0);
    burn_then(end);
}

int main(int count, char **words) {
    if (!strcmp(words[1], "cut_off")) cut_off();
    if (!strcmp(words[1], "failed_exec")) outlive_an_exec(count > 2 ? crash : leave);
    if (!strcmp(words[1], "interrupts")) count_interrupts();
    if (!strcmp(words[1], "killed_loader")) kill_a_loading_child();
    if (!strcmp(words[1], "unattended")) load_unattended();
    if (!strcmp(words[1], "descriptors")) list_descriptors();
    if (!strcmp(words[1], "without_main")) {
        pthread_t thread;
        pthread_create(&thread, 0, burn_and_stay, 0);
        pthread_exit(0);
    }
    return 0;
}
