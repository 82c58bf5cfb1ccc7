/* pthread_exit and cancellation unwind the stack, and then run the destructors of thread-local data. */
#include "hazard.h"

static pthread_key_t key;

KEEP void release() { COUNT(); }
KEEP void release_key(void *) { COUNT(); }

struct Guard {
    ~Guard() { release(); }
};

KEEP void leave(bool by_exit)
{
    COUNT();
    Guard guard;
    if (by_exit)
        pthread_exit(nullptr);
    pthread_setcancelstate(PTHREAD_CANCEL_ENABLE, nullptr);
    for (;;)
        pause();
}

KEEP void *worker(void *by_exit)
{
    pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, nullptr);
    COUNT();
    thread_local Guard local;
    Guard guard;
    pthread_setspecific(key, &local);
    leave(by_exit != nullptr);
    return nullptr;
}

int main()
{
    pthread_key_create(&key, release_key);
    for (intptr_t n = 0; n < 40; n++) {
        thread_handle thread;
        void *result;
        start_thread(thread, worker, (void *)(n % 2));
        if (n % 4 == 0)
            sleep_ms(2);
        if (n % 2 == 0)
            pthread_cancel(thread);
        pthread_join(thread, &result);
        printf("%d", result == PTHREAD_CANCELED);
    }
    puts("");
    report_calls();
}
