/* A program with functions of its own under names that the C library uses, or reserves. Also valid C++. */
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#ifdef __cplusplus
#include <new>
#endif
#if defined __cplusplus && defined __linux__
#define NOTHROW noexcept
#else
#define NOTHROW
#endif
#ifdef __clang__
#define KEPT __attribute__((noinline, optnone))
#else
#define KEPT __attribute__((noipa))
#endif

static char heap[1 << 20] __attribute__((aligned(16)));
static size_t used;
static volatile int frees;

KEPT void *malloc(size_t size) NOTHROW {
    void *block = heap + used;
    used += (size + 15) & ~(size_t)15;
    return block;
}

KEPT void free(void *block) NOTHROW { frees += block == heap + 1; }

KEPT void *memcpy(void *to, const void *from, size_t size) NOTHROW {
    for (size_t i = 0; i < size; i++)
        ((volatile char *)to)[i] = ((const char *)from)[i];
    return to;
}

KEPT double cbrt(double value) NOTHROW { return value / 3; }

#ifdef __cplusplus
KEPT void *operator new(size_t size) { return malloc(size); }
KEPT void operator delete(void *block) noexcept { free(block); }
#endif

KEPT int _helper(int value) { return value + 1; }
KEPT int _Helper(int value) { return value + 2; }
KEPT int __helper(int value) { return value + 3; }
KEPT static int __private_helper(int value) { return value + 4; }

int main(void) {
    void (*volatile release)(void *) = free;
    for (int i = 0; i < 100; i++)
        release(heap + 1);
    printf("%d %d\n", frees, _helper(1) + _Helper(1) + __helper(1) + __private_helper(frees));
}
