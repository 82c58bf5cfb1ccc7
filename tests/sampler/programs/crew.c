/* Many idle threads. After a line of input, the last of them starts one that works. */
#include "work.h"
#include <pthread.h>

enum { IDLE = 100 };

static void *idle(void *unused) {
    pause();
    return NULL;
}

KEEP void *work(void *unused) {
    BURN(300);
    return NULL;
}

static void *start_work(void *unused) {
    pthread_t thread;
    puts("ready");
    fflush(stdout);
    getchar();
    pthread_create(&thread, NULL, work, NULL);
    pthread_join(thread, NULL);
    return NULL;
}

int main(void) {
    pthread_t thread;
    for (int i = 0; i <= IDLE; i++) pthread_create(&thread, NULL, i < IDLE ? idle : start_work, NULL);
    pthread_join(thread, NULL);
}
