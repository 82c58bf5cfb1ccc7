/* Programs that watch their address space. Each prints what it would print without the profiler. */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <errno.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

enum { MEGABYTE = 1 << 20, THREADS = 16, CALLS = 1000, CHILDREN = 8, NOBODY = 65534 };
static pthread_barrier_t barrier;
static void (*library_function)(void);

void leaf(void) {}

void *call_leaf(void *count)
{
    for (long call = 0; call < (long)count; call++)
        leaf();
    return 0;
}

static pthread_t unhooked_start(void *(*function)(void *), long argument)
{
    pthread_t thread;
    pthread_attr_t attributes;
    pthread_attr_init(&attributes);
    pthread_attr_setstacksize(&attributes, 65536);
    if (pthread_create(&thread, &attributes, function, (void *)argument))
        exit(3);
    return thread;
}

static void unhooked_limit(int kind, rlim_t bytes)
{
    if (setrlimit(kind, &(struct rlimit){bytes, bytes}))
        exit(4);
}

/* Most of what it allows itself must still be there after many threads. */
void limited(void)
{
    unhooked_limit(RLIMIT_AS, 1024 * MEGABYTE);
    for (int thread = 0; thread < 600; thread++)
        pthread_join(unhooked_start(call_leaf, 3), 0);
    puts(malloc(850 * MEGABYTE) ? "allocated" : "no memory");
}

/* The threads' tables would take more than may be locked. */
void locked(void)
{
    unhooked_limit(RLIMIT_MEMLOCK, 8 * MEGABYTE);
    if (!getuid() && setuid(NOBODY))
        exit(5);
    puts(strerror(mlockall(MCL_CURRENT | MCL_FUTURE) ? errno : 0));
    for (int thread = 0; thread < THREADS; thread++)
        pthread_join(unhooked_start(call_leaf, CALLS), 0);
    puts(malloc(3 * MEGABYTE) ? "allocated" : "no memory");
}

/* No more can be mapped, so the second thread gets no block. */
void exhausted(void)
{
    pthread_join(unhooked_start(call_leaf, CALLS), 0);
    unhooked_limit(RLIMIT_AS, MEGABYTE);
    pthread_join(unhooked_start(call_leaf, CALLS), 0);
    call_leaf((void *)CALLS);
}

void *start_together(void *count)
{
    pthread_barrier_wait(&barrier);
    return call_leaf(count);
}

/* The threads of several processes all map more at once. */
void crowd(void)
{
    pthread_t threads[THREADS];
    int status;
    for (int child = 0; child < CHILDREN; child++) {
        if (fork())
            continue;
        pthread_barrier_init(&barrier, 0, THREADS);
        for (int round = 0; round < 5; round++) {
            for (int index = 0; index < THREADS; index++)
                threads[index] = unhooked_start(start_together, CALLS);
            for (int index = 0; index < THREADS; index++)
                pthread_join(threads[index], 0);
        }
        exit(0);
    }
    while (wait(&status) > 0)
        printf("%d", status);
}

void *wait_for_library(void *unused)
{
    pthread_barrier_wait(&barrier);
    pthread_barrier_wait(&barrier);
    library_function();
    return unused;
}

/* Threads that already have their blocks go on to count in a library, in two processes. */
void late_library(const char *path)
{
    pthread_t threads[THREADS];
    int status = 0, is_child = !fork();
    wait(&status);
    pthread_barrier_init(&barrier, 0, THREADS + 1);
    for (int index = 0; index < THREADS; index++)
        threads[index] = unhooked_start(wait_for_library, 0);
    pthread_barrier_wait(&barrier);
    library_function = dlsym(dlopen(path, RTLD_NOW), "call_all");
    pthread_barrier_wait(&barrier);
    for (int index = 0; index < THREADS; index++)
        pthread_join(threads[index], 0);
    if (!is_child)
        printf("%d\n", status);
}

/* Prints the size of all its mappings together, in KB. */
void sizes(void)
{
    unsigned long long start, end, total = 0;
    char line[1024];
    for (FILE *maps = fopen("/proc/self/maps", "r"); fgets(line, sizeof line, maps);)
        if (sscanf(line, "%llx-%llx", &start, &end) == 2)
            total += end - start;
    printf("%llu\n", total >> 10);
}

int main(int argc, char **argv)
{
    if (!strcmp(argv[1], "limited")) limited();
    if (!strcmp(argv[1], "locked")) locked();
    if (!strcmp(argv[1], "exhausted")) exhausted();
    if (!strcmp(argv[1], "crowd")) crowd();
    if (!strcmp(argv[1], "late_library")) late_library(argv[2]);
    if (!strcmp(argv[1], "sizes")) sizes();
}
