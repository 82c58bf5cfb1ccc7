/* Keeps threads busy for long enough that each wants to calibrate, where stack or address space is short. */
#define _GNU_SOURCE
#include <pthread.h>
#include <stdlib.h>

enum { MOST_THREADS = 400, STACK_LEFT = 512 };
static pthread_barrier_t all_have_run;

void leaf(void) {}

void calls(void)
{
    for (int i = 0; i < CALLS; i++)
        leaf();
}

void *near_the_end(void *unused)
{
    pthread_attr_t attributes;
    void *end;
    size_t size;
    pthread_getattr_np(pthread_self(), &attributes);
    pthread_attr_getstack(&attributes, &end, &size);
    volatile char *filler = __builtin_alloca((char *)__builtin_frame_address(0) - (char *)end - STACK_LEFT);
    filler[0] = 0;
    calls();
    return unused;
}

void *among_many(void *unused)
{
    calls();
    pthread_barrier_wait(&all_have_run);
    return unused;
}

int main(int argc, char **argv)
{
    pthread_t threads[MOST_THREADS];
    pthread_attr_t attributes;
    int count = atoi(argv[1]);
    pthread_attr_init(&attributes);
    pthread_attr_setstacksize(&attributes, 65536);
    pthread_barrier_init(&all_have_run, 0, count);
    if (argc > 2) {
        for (int i = 0; i < count; i++) {
            pthread_create(&threads[i], &attributes, near_the_end, 0);
            pthread_join(threads[i], 0);
        }
        return 0;
    }
    for (int i = 0; i < count; i++)
        pthread_create(&threads[i], &attributes, among_many, 0);
    for (int i = 0; i < count; i++)
        pthread_join(threads[i], 0);
}
