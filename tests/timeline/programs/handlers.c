/* One call through a pointer reaches a function that jumps on to a sleep, and one that waits for news. */
#include "portable.h"
#include <poll.h>

APART void jumps(void) { SLEEP(200); }
APART void calls(void) { SLEEP(300), poll(&(struct pollfd){-1}, 1, 300); STAY; }
static void (*volatile handlers[])(void) = {jumps, calls};

int main(int count, char **words) {
    for (int each = 0; each < count + 1; each++) handlers[each]();
}
