/* Faults in the first bytes of a function and just behind calls, where the rewriter has put its jumps. A
   handler resumes each one, or skips the instruction, or lets Windows unwind from it. */
#include "hazard.h"

enum { CONTINUE_EXECUTION = -1, EXECUTE_HANDLER = 1, RDX = 17, RIP = 31, LOAD_BYTES = 2 };
enum { RESUME, SKIP, UNWIND };
static int eight(void) { return 8; }
static struct { int number; int (*function)(void); } seven = {7, eight};

KEEP void nothing(void) { __asm__ volatile(".fill 8, 1, 0x90"); }

/* Each loads from rdx, so many bytes after its entry or after a call. */
#define AT_ENTRY(name, bytes)                                                          \
    __attribute__((naked, noinline)) int name(int unused, int *place)                  \
    {                                                                                  \
        __asm__(".fill " #bytes ", 1, 0xf8; movl (%rdx), %eax; movl $7, %eax; ret");   \
    }
#define AFTER_CALL(name, bytes)                                                                          \
    __attribute__((naked, noinline)) int name(int unused, int *place)                                    \
    {                                                                                                    \
        __asm__(".seh_proc " #name "; pushq %rbx; .seh_pushreg %rbx; subq $32, %rsp; .seh_stackalloc 32;" \
                ".seh_endprologue; call nothing; .fill " #bytes ", 1, 0xf8; movl (%rdx), %eax;"          \
                "movl $7, %eax; addq $32, %rsp; popq %rbx; ret; .seh_endproc");                          \
    }
#define EACH(DO)                                                                                      \
    DO(AT_ENTRY, entry_0, 0) DO(AT_ENTRY, entry_1, 1) DO(AT_ENTRY, entry_3, 3) DO(AFTER_CALL, call_0, 0) \
    DO(AFTER_CALL, call_1, 1) DO(AFTER_CALL, call_2, 2) DO(AFTER_CALL, call_4, 4) DO(AFTER_CALL, call_6, 6)
#define DEFINE(KIND, name, bytes) KIND(name, bytes)
EACH(DEFINE)

/* A virtual tail call on a broken object. Once resumed, it finds its goal behind the number. */
__attribute__((naked, noinline)) int tail_call(int unused, int *place) { __asm__(".fill 8, 1, 0xf8; jmpq *8(%rdx)"); }

KEEP int handle(void *pointers, int how)
{
    COUNT();
    unsigned long long *context = ((unsigned long long **)pointers)[1];
    if (how == RESUME)
        context[RDX] = (unsigned long long)&seven;
    if (how == SKIP)
        context[RIP] += LOAD_BYTES;
    return how == UNWIND ? EXECUTE_HANDLER : CONTINUE_EXECUTION;
}

KEEP int attempt(int (*function)(int, int *), int how)
{
    COUNT();
    __try {
        return function(0, 0);
    } __except (handle(_exception_info(), how)) {
        return -1;
    }
}

int main(void)
{
#define TRY(KIND, name, bytes)                                                                      \
    printf("%d %d %d\ncalls " #name " 3\n", attempt(name, RESUME), attempt(name, SKIP), attempt(name, UNWIND));
    EACH(TRY)
    printf("%d %d\ncalls tail_call 2\n", attempt(tail_call, RESUME), attempt(tail_call, UNWIND));
    report_calls();
    return 0;
}
