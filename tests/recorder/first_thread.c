/* Prints how glibc sees the number of threads, before and after it starts some that fight over its state. */
#include <dlfcn.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/single_threaded.h>
#include <unistd.h>

enum { THREADS = 4, TURNS = 50000, KEPT = 64 };
static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
static void *kept[KEPT];
static long total;
static FILE *stream;

static void show_marks(void)
{
    char *own = dlsym(dlopen("libc.so.6", RTLD_NOW), "__libc_single_threaded");
    printf("marks %d %d %d\n", __libc_single_threaded, *own, *(int *)((void **)pthread_self() + 3));
}

static void *work(void *unused)
{
    for (int turn = 0; turn < TURNS; turn++) {
        free(__atomic_exchange_n(&kept[turn % KEPT], malloc(turn % 3000), __ATOMIC_SEQ_CST));
        putc('x', stream);
        pthread_mutex_lock(&mutex);
        total++;
        pthread_mutex_unlock(&mutex);
    }
    return unused;
}

int main(void)
{
    pthread_t threads[THREADS];
    stream = tmpfile();
    work(NULL);
    show_marks();
    for (int index = 0; index < THREADS; index++)
        pthread_create(&threads[index], NULL, work, NULL);
    printf("setuid %d\n", setuid(getuid())); /* signals every thread */
    work(NULL);
    for (int index = 0; index < THREADS; index++)
        pthread_join(threads[index], NULL);
    show_marks();
    printf("%ld %ld\n", total, ftell(stream));
}
