/* A loop of several lines, in an inlined function. */
#include <stdio.h>

volatile long sink;

static inline void scan(long count) {
    while (sink < count) {
        if (sink % 3)
            sink += 2;
        else
            sink -= 1, puts("third 1");
        sink += 2;
    }
}

int main(int count, char **words) {
    scan(1000 * count); /* calls scan */
}
