// Functions of one name that wait for each other, and one that leaves by a jump to a sleep.
#include <mutex>
#include <thread>
#include <unistd.h>

#define APART __attribute__((noipa))

std::mutex file_lock;

APART void rest(int ms)
{
    usleep(ms * 1000); // the last call
}

APART void save(double) // holds the lock
{
    std::lock_guard<std::mutex> guard(file_lock);
    rest(400);
}

APART void save(int) // waits for it
{
    std::lock_guard<std::mutex> guard(file_lock);
}

APART void request()
{
    std::thread other([] { save(0.5); });
    while (file_lock.try_lock()) {
        file_lock.unlock();
        usleep(1000);
    }
    save(1);
    other.join();
}

int main() { request(); }
