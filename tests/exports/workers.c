/* Two threads with different work. The program ends inside a call, which so never returns. */
#include <pthread.h>
#include <stdlib.h>
#include <unistd.h>

static volatile long sink;

static void spin(void)
{
    for (int turn = 0; turn < 200000; turn++)
        sink += turn;
}

static void *work(void *unused)
{
    for (int job = 0; job < 30; job++)
        spin();
    return unused;
}

static void leave(void)
{
    usleep(300000);
    exit(0);
}

int main(void)
{
    pthread_t worker;
    pthread_create(&worker, NULL, work, NULL);
    for (int job = 0; job < 12; job++)
        spin();
    pthread_join(worker, NULL);
    leave();
}
