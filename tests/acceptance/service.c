/* Works a little and sleeps a little: for the given number of rounds, or else until its input ends. */
#include <poll.h>
#include <stdio.h>
#include <stdlib.h>

static volatile long sink;

#ifdef CLAIMED_SOURCE
#line 1 CLAIMED_SOURCE
#endif
void serve(void)
{
    for (int n = 0; n < 1000000; n++)
        sink += n; /* the busy line */
}

int main(int argc, char **argv)
{
    puts("ready");
    fflush(stdout);
    if (argc > 1)
        for (int left = atoi(argv[1]); left; left--)
            serve();
    else
        while (!poll(&(struct pollfd){0, POLLIN, 0}, 1, 5))
            serve();
    return 0;
}
