/* Spins in one function, and after a line of input in another. Ends with its input. */
#include "work.h"
#include <pthread.h>

static volatile int phase;

KEEP void first_phase(void) { while (phase == 0); }
KEEP void second_phase(void) { while (phase == 1); }

KEEP void *listen_to_input(void *unused) {
    while (getchar() != EOF) phase++;
    exit(unused != NULL);
}

int main(void) {
    pthread_t thread;
    pthread_create(&thread, NULL, listen_to_input, NULL);
    puts("ready");
    fflush(stdout);
    first_phase();
    second_phase();
    return 0;
}
