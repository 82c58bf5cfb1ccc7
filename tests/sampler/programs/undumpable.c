/* Waits for the end of its input. With an argument it first hides itself from debuggers, as ssh-agent does. */
#include <stdio.h>
#include <sys/prctl.h>

int main(int argc, char **argv) {
    prctl(PR_SET_DUMPABLE, argc == 1);
    puts("ready");
    fflush(stdout);
    while (getchar() != EOF) {}
}
