/* The agent's slot lies in the expansion array, which a new thread does not have yet. */
#include "hazard.h"

__declspec(dllimport) extern DWORD hoarded[70];

KEEP void work(uintptr_t mark)
{
    COUNT();
    for (int n = 0; n < 70; n++) {
        CHECK(TlsGetValue(hoarded[n]) == (mark ? (void *)(mark + n) : 0));
        TlsSetValue(hoarded[n], (void *)(mark + 1 + n));
    }
}

KEEP THREAD_RESULT worker(void *unused)
{
    COUNT();
    for (int turn = 0; turn < 1000; turn++)
        work(turn);
    return 0;
}

int main(void)
{
    thread_handle threads[4];
    for (int n = 0; n < 4; n++)
        start_thread(threads[n], worker, 0);
    worker(0);
    for (int n = 0; n < 4; n++)
        join_thread(threads[n]);
    report_calls();
}
