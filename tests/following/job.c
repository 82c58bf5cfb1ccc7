/* Usage: job CALLS MILLISECONDS. It works on two threads, sleeps, and exits from within a call. */
#include <pthread.h>
#include <stdlib.h>
#include <unistd.h>

#define APART __attribute__((noinline, noipa))

static volatile long sink;

APART void work(void) { for (int step = 0; step < 20000; step++) sink++; }
APART void rest(int milliseconds) { usleep(1000 * milliseconds); sink++; }
APART void *helper(void *unused) { work(); return unused; }
APART void leave(void) { exit(0); }

int main(int count, char **words) {
    pthread_t thread;
    pthread_create(&thread, 0, helper, 0);
    for (int left = atoi(words[1]); left; left--) work();
    rest(atoi(words[2]));
    pthread_join(thread, 0);
    leave();
}
