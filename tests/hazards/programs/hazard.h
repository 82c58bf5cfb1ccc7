/* How a hazard program keeps its own call counts.

   A function begins with COUNT(), and the program ends with report_calls(), which prints lines of
   "calls NAME COUNT". Lines of one name add up, over libraries and processes. A line of
   "measured NAME VALUE" holds a figure that varies between runs. All other output must never vary. */
#pragma once

#ifdef _MSC_VER
#include "freestanding.h"
#else
#include "portable.h"
#endif

/* The function stays one real function: never inlined, cloned, merged or summarised for its callers. */
#ifdef __clang__
#define KEEP __attribute__((noinline, used))
#else
#define KEEP __attribute__((noipa))
#endif

/* After a call, this keeps it from becoming a jump, and recursion from becoming a loop. */
#define BARRIER() __asm__ volatile("" ::: "memory")

#define ADD(variable, amount) __atomic_fetch_add(&(variable), amount, __ATOMIC_RELAXED)

struct counter {
    const char *name;
    long calls;
};
static struct counter *counters[64];
static int counters_used;

/* Safe in threads and signal handlers. It calls nothing, so a leaf stays a leaf. */
#define COUNT_AS(name)                               \
    do {                                             \
        static struct counter here = {name, 0};      \
        if (ADD(here.calls, 1) == 0)                 \
            counters[ADD(counters_used, 1)] = &here; \
    } while (0)
#define COUNT() COUNT_AS(__func__)

#define CHECK(condition)                                 \
    do {                                                 \
        if (!(condition)) {                              \
            fprintf(stderr, "failed: %s\n", #condition); \
            exit(99);                                    \
        }                                                \
    } while (0)

/* Prints the calls since the last report. */
static inline void report_calls(void)
{
    for (int i = 0; i < counters_used; i++) {
        printf("calls %s %ld\n", counters[i]->name, counters[i]->calls);
        counters[i]->calls = 0;
    }
    counters_used = 0;
    fflush(stdout);
}

/* Tests of bounded memory pass a size. */
static inline long size_argument(int argc, char **argv, long usual)
{
    return argc > 1 ? atol(argv[1]) : usual;
}
