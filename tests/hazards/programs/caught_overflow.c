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

enum { STACK_LIMIT = 2 * sizeof(void *), STACK_ALLOCATION = sizeof(void *) == 8 ? 0x1478 : 0xe0c, SPARE = 65536 };

static inline __attribute__((always_inline)) char **teb_field(int offset)
{
    char *teb;
#ifdef __i386__
    __asm__("movl %%fs:0x18, %0" : "=r"(teb));
#else
    __asm__("movq %%gs:0x30, %0" : "=r"(teb));
#endif
    return (char **)(teb + offset);
}

/* Wine's own dispatcher needs more stack than an overflow leaves, so the stack is made to end early. */
static inline void shorten_stack(void)
{
    enum { GUARDED = 0x104 };
    char *end = *teb_field(STACK_ALLOCATION) += SPARE;
    CHECK(VirtualProtect(end + 4096, 4096, GUARDED, &(unsigned){0}));
}

/* Its unwinder refuses to run below the stack's limit. */
static inline __attribute__((always_inline)) void lengthen_stack(void)
{
    *teb_field(STACK_LIMIT) = (*teb_field(STACK_ALLOCATION) -= SPARE) + 2 * 4096;
}

KEEP unsigned __stdcall worker(void *unused)
{
    COUNT();
    shorten_stack();
    __try {
        overflow();
    } __except (lengthen_stack(), _exception_code() == STATUS_STACK_OVERFLOW) {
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
