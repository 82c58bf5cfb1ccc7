/* A write barrier, as a garbage collector has: the handler opens the page and the store runs again. */
#include "hazard.h"

#ifdef _WIN32
#define allocate_page() VirtualAlloc(0, 4096, MEM_COMMIT | MEM_RESERVE, PAGE_READWRITE)
#define set_writable(yes) VirtualProtect(page, 4096, (yes) ? PAGE_READWRITE : PAGE_READONLY, &(DWORD){0})
#else
#include <sys/mman.h>
#define allocate_page() mmap(0, 4096, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0)
#define set_writable(yes) mprotect(page, 4096, (yes) ? PROT_READ | PROT_WRITE : PROT_READ)
#endif

static int *page;

#ifdef _WIN32
KEEP LONG WINAPI on_fault(EXCEPTION_POINTERS *fault)
{
    COUNT();
    set_writable(1);
    return EXCEPTION_CONTINUE_EXECUTION;
}
#define install_handler() AddVectoredExceptionHandler(0, on_fault)
#else
KEEP void on_fault(int number)
{
    COUNT();
    set_writable(1);
}
#define install_handler() signal(SIGSEGV, on_fault)
#endif

KEEP void store(int n)
{
    COUNT();
    page[n % 8] += n;
}

KEEP void afterwards(void) { COUNT(); }

int main(void)
{
    page = allocate_page();
    install_handler();
    for (int n = 0; n < 500; n++) {
        set_writable(0);
        store(n);
        afterwards();
    }
    printf("%d\n", page[3]);
    report_calls();
}
