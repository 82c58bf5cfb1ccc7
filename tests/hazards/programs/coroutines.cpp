#include "hazard.h"

#include <coroutine>

struct Generator {
    struct promise_type {
        int value;
        Generator get_return_object() { return {std::coroutine_handle<promise_type>::from_promise(*this)}; }
        std::suspend_always initial_suspend() { return {}; }
        std::suspend_always final_suspend() noexcept { return {}; }
        std::suspend_always yield_value(int next)
        {
            value = next;
            return {};
        }
        void return_void() {}
        void unhandled_exception() { abort(); }
    };
    std::coroutine_handle<promise_type> handle;
};

KEEP int square(int n)
{
    COUNT();
    return n * n;
}

Generator squares(int count)
{
    for (int n = 0; n < count; n++)
        co_yield square(n);
}

KEEP bool advance(Generator generator, long &sum)
{
    COUNT();
    generator.handle.resume();
    sum += generator.handle.promise().value;
    return !generator.handle.done();
}

static long total;

KEEP THREAD_RESULT drain(void *generator)
{
    COUNT();
    while (advance(*static_cast<Generator *>(generator), total)) {}
    return 0;
}

int main()
{
    Generator few = squares(100), many = squares(1000);
    while (advance(few, total))
        advance(many, total);
    thread_handle other;
    start_thread(other, drain, &many);
    join_thread(other);
    few.handle.destroy();
    many.handle.destroy();
    printf("%ld\n", total);
    report_calls();
}
