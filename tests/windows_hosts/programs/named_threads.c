/* One thread burns 200 ms of CPU time and ends. The first thread sleeps on. */
#include "../../hazards/programs/hazard.h"

static void name_thread(const wchar_t *name)
{
    void *function = GetProcAddress(GetModuleHandleA("kernelbase"), "SetThreadDescription");
    ((HRESULT(WINAPI *)(HANDLE, const wchar_t *))function)(GetCurrentThread(), name);
}

static inline long long cpu_ns(void)
{
    long long times[4];
    GetThreadTimes(GetCurrentThread(), (void *)times, (void *)(times + 1), (void *)(times + 2), (void *)(times + 3));
    return (times[2] + times[3]) * 100;
}

KEEP void burn(void)
{
    while (cpu_ns() < 200000000)
        for (volatile int n = 0; n < 100000; n++) {}
}

KEEP void doze(void)
{
    Sleep(300);
    BARRIER();
}

KEEP THREAD_RESULT worker(void *unused)
{
    name_thread(L"w\u00f6rker");
    burn();
    printf("measured cpu %lld\n", cpu_ns());
    return 0;
}

int main(void)
{
    thread_handle other;
    name_thread(L"first");
    start_thread(other, worker, 0);
    join_thread(other);
    doze();
    printf("measured pid %lu\n", GetCurrentProcessId());
}
