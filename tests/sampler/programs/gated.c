/* After a line of input, computes in three functions and sleeps in a fourth.
   With an argument, it instead stops its parent, sleeps, prints its pid and waits to be killed. */
#include "work.h"
#include <signal.h>

KEEP void early(void) { BURN(400); }
KEEP void middle(void) { BURN(400); STAY; }
KEEP void late(void) { BURN(400); STAY; STAY; }
KEEP void sleeper(void) { usleep(300000); STAY; }

int main(int argc, char **argv) {
    setlinebuf(stdout);
    if (argc > 1) {
        BURN(50);
        kill(getppid(), SIGSTOP);
        usleep(500000);
        sleeper();
        printf("%d\n", getpid());
        pause();
    }
    puts("ready");
    getchar();
    early();
    middle();
    sleeper();
    late();
    puts("done");
}
