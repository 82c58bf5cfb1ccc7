/* __try around hardware faults, in callees and in the function itself. Filters see the faults' true addresses. */
#include "hazard.h"

enum { CONTINUE_EXECUTION = -1, CONTINUE_SEARCH, EXECUTE_HANDLER, COMMIT = 0x1000, RESERVE = 0x2000, WRITABLE = 4 };
struct record {
    unsigned code, flags;
    void *nested;
    char *address;
    unsigned count;
    void *details[2];
};
#define FAULT (*(struct record **)_exception_info())

static int *volatile nowhere;
static volatile int zero, sum;

KEEP void leaf(void) { COUNT(); }
KEEP void afterwards(void) { COUNT(); }
KEEP void clean_up(void) { COUNT(); }

KEEP int judge(struct record *fault, int verdict)
{
    COUNT();
    sum = sum * 31 % 1000003 + fault->code % 256 + (int)(fault->address - &__ImageBase);
    return verdict;
}

KEEP void store(int *place)
{
    COUNT();
    *place = 7;
}

KEEP int divide(int by)
{
    COUNT();
    leaf();
    return 1000 / by;
}

KEEP void with_finally(void)
{
    COUNT();
    __try {
        store(nowhere);
    } __finally {
        clean_up();
    }
}

KEEP void passes_on(void)
{
    COUNT();
    __try {
        with_finally();
    } __except (judge(FAULT, CONTINUE_SEARCH)) {
        exit(98);
    }
}

KEEP int catches(int kind)
{
    COUNT();
    __try {
        leaf();
        if (kind == 0)
            passes_on();
        if (kind == 1)
            sum += divide(zero);
#ifndef __i386__ /* there, clang guards only calls */
        if (kind == 2)
            sum += *nowhere;
        if (kind == 3)
            __debugbreak();
#endif
        leaf();
    } __except (judge(FAULT, EXECUTE_HANDLER)) {
        return 1;
    }
    return 0;
}

KEEP int commit(struct record *fault)
{
    COUNT();
    CHECK(VirtualAlloc(fault->details[1], 1, COMMIT, WRITABLE));
    return CONTINUE_EXECUTION;
}

KEEP int resumes(void)
{
    COUNT();
    int *page = VirtualAlloc(0, 4096, RESERVE, WRITABLE);
    __try {
        store(page);
    } __except (commit(FAULT)) {
        exit(97);
    }
    return *page;
}

int main(void)
{
    int caught = 0, stored = 0;
    for (int turn = 0; turn < 100; turn++) {
        caught += catches(turn % 5);
        afterwards();
        stored += resumes();
    }
    printf("%d %d %d\n", caught, stored, sum);
    report_calls();
    return 0;
}
