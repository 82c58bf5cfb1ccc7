/* Goes beyond one of the agent's limits, and prints its own counts. */
#include <pthread.h>
#include <stdio.h>
#include <string.h>

#define KEEP __attribute__((noipa))

static long calls;

KEEP void descend(long depth)
{
    calls++;
    if (depth)
        descend(depth - 1);
    __asm__ volatile("");
}

/* Each level calls the next from four places, so ten levels have over a million paths. */
KEEP void level_0(void) { calls++; }
#define LEVEL(name, next) KEEP void name(void) { next(); next(); next(); next(); calls++; }
LEVEL(level_1, level_0)
LEVEL(level_2, level_1)
LEVEL(level_3, level_2)
LEVEL(level_4, level_3)
LEVEL(level_5, level_4)
LEVEL(level_6, level_5)
LEVEL(level_7, level_6)
LEVEL(level_8, level_7)
LEVEL(level_9, level_8)
LEVEL(level_10, level_9)

KEEP void *deep_thread(void *unused)
{
    descend(1200000);
    return 0;
}

int main(int argc, char **argv)
{
    if (!strcmp(argv[1], "depth")) {
        pthread_attr_t attributes;
        pthread_t thread;
        pthread_attr_init(&attributes);
        pthread_attr_setstacksize(&attributes, 128 << 20);
        pthread_create(&thread, &attributes, deep_thread, 0);
        pthread_join(thread, 0);
    } else {
        level_10();
    }
    printf("%ld\n", calls);
}
