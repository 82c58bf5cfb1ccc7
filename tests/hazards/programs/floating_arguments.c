/* The `unhooked_` functions are left out of the selection, so each kind of call is some thread's first. */
#include "hazard.h"

#include <errno.h>

typedef double vector __attribute__((vector_size(32)));
#define AVX __attribute__((target("avx")))

KEEP double doubles(double a, double b, double c, double d, double e, double f, double g, double h)
{
    COUNT();
    double left = a / b + c / d;
    double right = e / f + g / h;
    return left / right;
}

KEEP long double extended(long double a, long double b)
{
    COUNT();
    long double ratio = a / b;
    if (ratio > 1)
        ratio = 1 / ratio;
    return ratio * ratio + a;
}

KEEP int swap_errno(int next)
{
    COUNT();
    int found = errno;
    errno = next;
    return found;
}

/* Win64 passes wide vectors in memory, which gcc fails to align. */
#ifndef _WIN32
KEEP AVX vector vectors(vector a, vector b, vector c)
{
    COUNT();
    vector quotient = a / b;
    return quotient + c;
}

KEEP AVX void unhooked_vectors(void)
{
    vector v = vectors((vector){1, 2, 3, 4}, (vector){7, 11, 13, 17}, (vector){.1, .2, .3, .4});
    printf("%a %a %a %a\n", v[0], v[1], v[2], v[3]);
}
#endif

KEEP THREAD_RESULT unhooked_thread(void *kind)
{
    for (int n = 1; n <= 3; n++) {
        if (kind == (void *)0)
            printf("%a\n", doubles(n, 3, 5, 7, 11, 13, 17, 19));
        if (kind == (void *)1)
            printf("%La\n", extended(n * 2, 3));
        if (kind == (void *)2) {
            errno = 1000 + n;
            CHECK(swap_errno(2000 + n) == 1000 + n && errno == 2000 + n);
        }
#ifdef _WIN32
        SetLastError(3000 + n);
        swap_errno(0);
        CHECK(GetLastError() == 3000 + n);
#else
        if (kind == (void *)3 && __builtin_cpu_supports("avx"))
            unhooked_vectors();
#endif
    }
    return 0;
}

int main(void)
{
    for (intptr_t kind = 0; kind < 4; kind++) {
        thread_handle thread;
        start_thread(thread, unhooked_thread, (void *)kind);
        join_thread(thread);
        unhooked_thread((void *)kind);
    }
    report_calls();
}
