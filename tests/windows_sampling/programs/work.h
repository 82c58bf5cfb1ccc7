/* Spends a known amount of CPU time. These programs run under Wine, so they can ask Linux, whose count is
   exact and owes nothing to the calls that the profiler makes. */
#include <stdio.h>
#include <stdlib.h>
#include <windows.h>

#define KEEP __attribute__((noinline, noipa))
/* After a call, this keeps the compiler from making it a jump. */
#define STAY __asm__ volatile("")

static inline __attribute__((always_inline)) long cpu_ms(void) {
    INT_PTR now[2], result;
#ifdef _WIN64
    __asm__ volatile("syscall" : "=a"(result) : "0"(228), "D"(3), "S"(now) : "rcx", "r11", "memory");
#else
    __asm__ volatile("int $0x80" : "=a"(result) : "0"(265), "b"(3), "c"(now) : "memory");
#endif
    return now[0] * 1000 + now[1] / 1000000;
}

#define BURN(ms) for (long end = cpu_ms() + (ms); cpu_ms() < end;) for (volatile int i = 0; i < 200000; i++)

static inline void announce(void) {
    printf("%lu\n", GetCurrentProcessId());
    fflush(stdout);
}
