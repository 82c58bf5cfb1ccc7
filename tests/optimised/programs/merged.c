/* clang makes one call of the two calls of memset, and gives it no line. */
#include <stdlib.h>
#include <string.h>

static volatile long sink;

__attribute__((noinline)) void light(void) { sink++; }
__attribute__((noinline)) void never(void) { sink--; }

__attribute__((noinline)) void work(int kind, char *bytes, size_t size) { /* the first line */
    if (kind) {
        light(); /* the light call */
        memset(bytes, 1, size);
    } else {
        never(); /* never run */
        memset(bytes, 1, size);
    }
    sink = 0;
}

int main(int count, char **words) {
    char *bytes = malloc(1 << 20);
    for (int turn = 0; turn < 5000; turn++) work(count, bytes, 1 << 20);
}
