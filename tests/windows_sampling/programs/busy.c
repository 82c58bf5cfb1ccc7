/* Threads compute a checksum, round after round, until standard input closes. Every round must give the same
   result, and another thread's wait must last to the end. Each line of input is answered with a digest of the
   code of the program and of ntdll, and whether every worker still runs.
   The arguments are the number of workers, and of TLS slots to use up. */
#include "work.h"

static volatile int done, wrong, interrupted;
static volatile LONG rounds[8];
static HANDLE ending;
static int workers;

KEEP unsigned mix(unsigned x, unsigned n) {
    switch (n % 6) {
    case 0: return x * 33 + n;
    case 1: return x ^ x >> 3;
    case 2: return x + 0x9e3779b9;
    case 3: return ~x;
    case 4: return x << 5 | x >> 27;
    default: return x - n;
    }
}

KEEP unsigned one_round(void) {
    unsigned x = 1;
    for (unsigned n = 0; n < 2000; n++) x = mix(mix(x, n), n / 7);
    return x;
}

KEEP void work_until_done(unsigned expected, volatile LONG *count) {
    for (; !done; ++*count)
        if (one_round() != expected) wrong = 1;
}

/* Linux's getpriority or, one further, setpriority, for the calling thread. */
static inline INT_PTR linux_call(INT_PTR number, INT_PTR value) {
#ifdef _WIN64
#define GETPRIORITY 140
    __asm__ volatile("syscall" : "+a"(number) : "D"(0), "S"(0), "d"(value) : "rcx", "r11");
#else
#define GETPRIORITY 96
    __asm__ volatile("int $0x80" : "+a"(number) : "b"(0), "c"(0), "d"(value));
#endif
    return number;
}

KEEP DWORD WINAPI worker(void *count) {
    /* Linux's nice, so that a crowd leaves some processor time to the profiler. */
    INT_PTR nice = 20 - linux_call(GETPRIORITY, 0) + (workers > 2 ? 4 : 0);
    linux_call(GETPRIORITY + 1, nice);
    work_until_done(one_round(), count);
    return wrong;
}

KEEP DWORD WINAPI waiter(void *unused) {
    while (WaitForSingleObjectEx(ending, INFINITE, TRUE) != WAIT_OBJECT_0) interrupted++;
    return 0;
}

KEEP unsigned digest_of(const char *module) {
    BYTE *base = (BYTE *)GetModuleHandleA(module);
    IMAGE_SECTION_HEADER *code = IMAGE_FIRST_SECTION(base + ((IMAGE_DOS_HEADER *)base)->e_lfanew);
    unsigned digest = 0;
    for (DWORD n = 0; n < code->Misc.VirtualSize; n++) digest = digest * 16777619 ^ base[code->VirtualAddress + n];
    return digest;
}

KEEP int all_run(void) {
    int patience = 500;
    for (int n = 0; n < workers; n++)
        for (LONG before = rounds[n]; rounds[n] == before; Sleep(10))
            if (!patience--) return 0;
    return 1;
}

int main(int argc, char **argv) {
    HANDLE threads[9];
    workers = atoi(argv[1]);
    for (int slots = argc > 2 ? atoi(argv[2]) : 0; slots; slots--) TlsAlloc();
    ending = CreateEventA(0, TRUE, FALSE, 0);
    threads[workers] = CreateThread(0, 0, waiter, 0, 0, 0);
    for (int n = 0; n < workers; n++) threads[n] = CreateThread(0, 0, worker, (void *)(rounds + n), 0, 0);
    announce();
    while (getchar() != EOF) {
        printf("%x %x %s\n", digest_of(0), digest_of("ntdll"), all_run() ? "running" : "stuck");
        fflush(stdout);
    }
    done = 1;
    SetEvent(ending);
    WaitForMultipleObjects(workers + 1, threads, TRUE, INFINITE);
    printf("checksum %u, wrong %d, interrupted %d\n", one_round(), wrong, interrupted);
}
