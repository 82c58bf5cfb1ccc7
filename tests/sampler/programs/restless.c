/* Starts many short threads under a stream of signals, and checks that it got each signal. */
#include "work.h"
#include <pthread.h>
#include <signal.h>

static volatile int received;

static void count(int number) { received += number == SIGUSR1; }
KEEP void *brief(void *unused) { for (volatile int i = 0; i < 100000; i++); return unused; }

int main(void) {
    int sent = 0;
    signal(SIGUSR1, count);
    for (int n = 0; n < 1500; n++) {
        pthread_t thread;
        pthread_create(&thread, NULL, brief, NULL);
        for (int k = 0; k < 50; k++, sent++) raise(SIGUSR1);
        pthread_join(thread, NULL);
    }
    printf("%d %ld\n", sent - received, clock() / 1000);
    return 7;
}
