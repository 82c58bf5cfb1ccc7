/* Calls a library function that takes no longer than its stub in the procedure linkage table. */
#include "work.h"
#include <pthread.h>

pthread_t self(void) __asm__("pthread_self"); /* without the promise that its result never changes */

int main(void) {
    for (long end = cpu_ms() + 300; cpu_ms() < end;)
        for (int n = 0; n < 100000; n++) self();
}
