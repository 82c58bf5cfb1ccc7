/* A thread on the smallest stack allowed makes a first call with about 1 KB of it left. */
#include "hazard.h"

#include <limits.h>

static char *stack_end;

KEEP int leaf(int n)
{
    COUNT();
    return n + 1;
}

KEEP int near_the_end(void)
{
    COUNT();
    volatile char *filler = __builtin_alloca((char *)__builtin_frame_address(0) - stack_end - 1024);
    filler[0] = 41;
    return leaf(filler[0]) + filler[0];
}

KEEP void *worker(void *result)
{
    COUNT();
    pthread_attr_t attributes;
    size_t size;
    pthread_getattr_np(pthread_self(), &attributes);
    pthread_attr_getstack(&attributes, (void **)&stack_end, &size);
    *(int *)result = near_the_end();
    return 0;
}

int main(void)
{
    pthread_attr_t attributes;
    pthread_t thread;
    int result;
    pthread_attr_init(&attributes);
    CHECK(pthread_attr_setstacksize(&attributes, PTHREAD_STACK_MIN) == 0);
    CHECK(pthread_create(&thread, &attributes, worker, &result) == 0);
    join_thread(thread);
    printf("%d\n", result);
    report_calls();
}
