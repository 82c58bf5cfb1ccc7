/* A library whose constructor starts a thread that holds a lock of the loader nearly all the time. */
#define _GNU_SOURCE
#include <link.h>
#include <pthread.h>
#include <semaphore.h>
#include <unistd.h>

static sem_t is_busy;

static int linger(struct dl_phdr_info *library, size_t size, void *unused)
{
    sem_post(&is_busy);
    usleep(2000);
    return 1;
}

static void *list_libraries(void *unused)
{
    for (;;) {
        dl_iterate_phdr(linger, 0);
        usleep(50);
    }
}

__attribute__((constructor)) static void start(void)
{
    pthread_t thread;
    sem_init(&is_busy, 0, 0);
    pthread_create(&thread, 0, list_libraries, 0);
    sem_wait(&is_busy);
}
