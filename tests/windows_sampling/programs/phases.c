/* Spins in one function, and after a line of input in another. Ends with its input. */
#include "work.h"

static volatile int phase;

KEEP void first_phase(void) { while (phase == 0); }
KEEP void second_phase(void) { while (phase == 1); }

KEEP DWORD WINAPI listen_to_input(void *unused) {
    while (getchar() != EOF) phase++;
    exit(0);
}

int main(void) {
    CreateThread(0, 0, listen_to_input, 0, 0, 0);
    announce();
    first_phase();
    second_phase();
    return 0;
}
