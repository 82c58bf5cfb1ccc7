/* Says when it is halfway through its first computing. Then it sleeps, and computes elsewhere. */
#include "work.h"

KEEP void before(void) {
    BURN(100);
    puts("halfway");
    fflush(stdout);
    BURN(100);
}

KEEP void after(void) { BURN(100); }

int main(void) {
    before();
    usleep(600000);
    after();
    return 0;
}
