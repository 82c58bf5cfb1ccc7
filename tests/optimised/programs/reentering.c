/* Functions that are entered again while they run: a message loop, a parser, and plain recursion. */
#include <stdio.h>

#define KEEP __attribute__((noinline))

volatile unsigned sink;

static inline __attribute__((always_inline)) void work(int amount) {
    int n;
    for (n = 0; n < amount * 1000000; n++)
        sink += n;
}

KEEP void route(int message);
KEEP void draw(void) { work(40); }
KEEP void clicked(void) { work(1); route(1); }
KEEP void hovered(void) { work(1); route(1); }
KEEP void route(int message) { message == 1 ? draw() : message ? hovered() : clicked(); }

KEEP void read_item(int depth);
KEEP void read_text(void) { work(2); }
KEEP void read_list(int depth) { read_item(depth - 1); read_item(0); sink++; }
KEEP void read_item(int depth) { depth ? read_list(depth) : read_text(); sink++; }

KEEP void descend(int depth) { if (depth) descend(depth - 1); else work(10); sink++; }

int main(void) {
    route(0);
    route(2);
    read_item(9);
    descend(50);
    return 0;
}
