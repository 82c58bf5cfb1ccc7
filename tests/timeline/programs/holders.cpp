// For each lock, one thread holds it in some indirect way, and another waits for it.
#include <condition_variable>
#include <mutex>
#include <thread>
#include <unistd.h>

#define APART __attribute__((noipa))
using Guard = std::lock_guard<std::mutex>;

std::mutex outer, log_lock, first, second, wrapped, queue;
std::condition_variable news;
volatile bool is_held, is_waiting, has_news;

APART void linger() { is_held = true; usleep(200000); is_held = false; }
APART void log_line() { Guard guard(log_lock); linger(); }

struct Transaction {
    APART Transaction() { wrapped.lock(); }
    APART ~Transaction() { wrapped.unlock(); }
};
struct Account {
    std::mutex lock;
    APART void audit() { Guard guard(lock); log_line(); }
} *account = new Account;

APART void holds_two() { Guard guard(outer); log_line(); }
APART void holds_both() { std::scoped_lock guard(first, second); linger(); }
APART void holds_by_helper() { Transaction transaction; linger(); }
APART void waits_for(std::mutex &lock) { Guard guard(lock); }

APART void consumes() {
    std::unique_lock lock(queue);
    is_waiting = true;
    news.wait(lock, [] { return has_news; });
}
APART void produces() {
    while (!is_waiting) usleep(1000);
    Guard guard(queue);
    has_news = true;
    news.notify_one();
    linger();
}

static void contend(void (*holder)(), std::mutex &lock) {
    std::thread other(holder);
    while (!is_held) usleep(1000);
    waits_for(lock);
    other.join();
}

int main() {
    contend(holds_two, outer);
    contend(holds_both, second);
    contend(holds_by_helper, wrapped);
    contend([] { account->audit(); }, account->lock);
    std::thread producer(produces);
    consumes();
    producer.join();
}
