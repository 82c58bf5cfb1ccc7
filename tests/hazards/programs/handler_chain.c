/* 32-bit Windows finds handlers through a chain on the stack. One repairs a fault, and one lets it pass. */
#include "hazard.h"

struct link {
    struct link *next;
    void *handler;
};

#define ENTER(link) __asm__ volatile("movl %%fs:0, %0; movl %1, %%fs:0" : "=&r"((link).next) : "r"(&(link)) : "memory")
#define LEAVE(link) __asm__ volatile("movl %0, %%fs:0" : : "r"((link).next) : "memory")

static int spare = 42;
static char *fault_address;

KEEP int passing(EXCEPTION_RECORD *record, void *link, CONTEXT *context, void *dispatcher)
{
    COUNT();
    return ExceptionContinueSearch;
}

KEEP int repairing(EXCEPTION_RECORD *record, void *link, CONTEXT *context, void *dispatcher)
{
    COUNT();
    fault_address = record->ExceptionAddress;
    CHECK(context->Eip == (DWORD)fault_address);
    if (record->ExceptionCode == EXCEPTION_ACCESS_VIOLATION)
        context->Ecx = (DWORD)&spare;
    else
        context->Eip += 2; /* over the division */
    return ExceptionContinueExecution;
}

KEEP int faulter(int n)
{
    COUNT();
    int *place = 0;
    __asm__ volatile("addl (%1), %0" : "+a"(n), "+c"(place));
    __asm__ volatile("cltd; idivl %1" : "+a"(n) : "c"(0) : "edx");
    return n + 1;
}

KEEP int inner(int n)
{
    COUNT();
    struct link link = {0, passing};
    ENTER(link);
    n = faulter(n);
    LEAVE(link);
    return n;
}

KEEP void afterwards(void) { COUNT(); }

int main(void)
{
    struct link link = {0, repairing};
    int sum = 0;
    ENTER(link);
    for (int n = 0; n < 200; n++) {
        sum += inner(n);
        afterwards();
    }
    LEAVE(link);
    printf("%d at %d\n", sum, (int)(fault_address - (char *)faulter));
    report_calls();
}
