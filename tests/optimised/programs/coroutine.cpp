#include <coroutine>

struct Task {
    struct promise_type {
        Task get_return_object() { return {std::coroutine_handle<promise_type>::from_promise(*this)}; }
        std::suspend_always initial_suspend() { return {}; }
        std::suspend_always final_suspend() noexcept { return {}; }
        void return_void() {}
        void unhandled_exception() {}
    };
    std::coroutine_handle<promise_type> handle;
};

static volatile int total;

__attribute__((noinline)) Task count(int step) {
    for (;;) {
        total = total + step; /* each turn */
        co_await std::suspend_always{};
    }
}

int main(int words, char **) {
    Task task = count(words);
    for (int turn = 0; turn < 500; turn++) task.handle.resume();
}
