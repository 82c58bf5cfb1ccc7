/* A stack overflow is caught. The stack may as well run out within a probe as in the program's own code. */
#include "hazard.h"

#define STATUS_STACK_OVERFLOW 0xC00000FD
IMPORT void *__stdcall CreateThread(void *, __SIZE_TYPE__, unsigned(__stdcall *)(void *), void *, unsigned, void *);
IMPORT unsigned __stdcall WaitForSingleObject(void *, unsigned);
IMPORT int __stdcall VirtualProtect(void *, __SIZE_TYPE__, unsigned, unsigned *);

static volatile int for_ever = 1, caught;

KEEP void overflow(void)
{
    if (for_ever)
        overflow();
    BARRIER();
}

KEEP void afterwards(void) { COUNT(); }

/* Wine's own dispatcher needs more stack than an overflow leaves, so the stack is made to end early. */
static inline void shorten_stack(void)
{
    enum { STACK_ALLOCATION = sizeof(void *) == 8 ? 0x1478 : 0xe0c, GUARDED = 0x104 };
    char *teb;
#ifdef __i386__
    __asm__("movl %%fs:0x18, %0" : "=r"(teb));
#else
    __asm__("movq %%gs:0x30, %0" : "=r"(teb));
#endif
    char *end = *(char **)(teb + STACK_ALLOCATION) += 65536;
    CHECK(VirtualProtect(end + 4096, 4096, GUARDED, &(unsigned){0}));
}

KEEP unsigned __stdcall worker(void *unused)
{
    COUNT();
    shorten_stack();
    __try {
        overflow();
    } __except (_exception_code() == STATUS_STACK_OVERFLOW) {
        caught++;
    }
    afterwards();
    return 0;
}

int main(void)
{
    for (int n = 0; n < 3; n++)
        WaitForSingleObject(CreateThread(0, 0, worker, 0, 0, 0), -1);
    CHECK(caught == 3);
    report_calls();
    return 0;
}
