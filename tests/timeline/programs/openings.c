/* One thread opens a FIFO again and again, and after each brief wait reuses the memory that held its name. */
#include "portable.h"
#include <fcntl.h>
#include <sys/stat.h>

static char name[8];

APART void knock(void) {
    int door = open(strcpy(name, "door"), O_WRONLY);
    strcpy(name, "litter");
    close(door);
}
THREAD(visitor) {
    for (;;) knock(), usleep(300);
}

int main(void) {
    Thread thread;
    if (mkfifo("door", 0600)) return 1;
    START(thread, visitor);
    for (int turn = 1; turn <= 2000; turn++) {
        usleep(turn % 500 ? 600 : 20000);
        close(open("door", O_RDONLY | O_NONBLOCK));
    }
    return 0;
}
