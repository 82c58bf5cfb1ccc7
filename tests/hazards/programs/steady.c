/* Prints its pid and works until its input closes. It answers each byte with the calls made so far.
   At the end it makes as many more calls as its argument says. */
#include "hazard.h"

#include <poll.h>

static long ticks;

KEEP void tick(void) { ticks++; }

KEEP void burst(long calls)
{
    while (calls--)
        tick();
}

int main(int argc, char **argv)
{
    struct pollfd input = {.fd = 0, .events = POLLIN};
    char byte;
    setlinebuf(stdout);
    burst(100);
    printf("%d\n", getpid());
    for (;;) {
        burst(100);
        if (poll(&input, 1, 1) < 1)
            continue;
        if (read(0, &byte, 1) < 1)
            break;
        printf("%ld\n", ticks);
    }
    burst(size_argument(argc, argv, 0));
    puts("finished");
}
