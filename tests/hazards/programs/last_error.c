/* The last error outlasts every probe: a thread's first, and those that grow the agent's tables. */
#include "hazard.h"

KEEP void descend(DWORD depth)
{
    COUNT();
    CHECK(GetLastError() == depth + 1000);
    SetLastError(depth + 999);
    if (depth)
        descend(depth - 1);
    CHECK(GetLastError() == 999);
}

KEEP THREAD_RESULT unhooked_worker(void *unused)
{
    SetLastError(6000);
    descend(5000);
    CHECK(GetLastError() == 999);
    return 0;
}

int main(void)
{
    thread_handle other;
    start_thread(other, unhooked_worker, 0);
    join_thread(other);
    unhooked_worker(0);
    report_calls();
}
