// The test selects only the functions named chosen_*, so that the others have no probes.
#include <chrono>
#include <cstdio>
#include <ctime>
#include <stdexcept>

#define KEEP extern "C" __attribute__((noipa))

static long now()
{
    return std::chrono::steady_clock::now().time_since_epoch().count();
}

static long paused;

KEEP void pause_briefly()
{
    timespec time{0, 30000000};
    long start = now();
    nanosleep(&time, nullptr);
    paused = now() - start;
}

KEEP void chosen_wrapper() { pause_briefly(); }

KEEP void chosen_callback() { pause_briefly(); }

KEEP void chosen_thrower() { throw std::runtime_error("passing through"); }

KEEP void chosen_later() { asm volatile(""); }

KEEP void go_deeper(int depth)
{
    depth ? go_deeper(depth - 1) : chosen_later();
    asm volatile("");
}

KEEP void catch_outside()
{
    for (int turn = 0; turn < 3; turn++) {
        try {
            chosen_thrower();
        } catch (const std::exception&) {
            pause_briefly();
            go_deeper(8);
        }
    }
}

KEEP void chosen_last_thrower() { throw std::runtime_error("no probe follows"); }

KEEP void call_back(void (*callback)())
{
    callback();
    asm volatile("");
}

int main()
{
    long start = now();
    chosen_wrapper();
    std::printf("%ld %ld\n", paused, now() - start);
    pause_briefly();
    call_back(chosen_callback);
    catch_outside();
    try {
        chosen_last_thrower();
    } catch (const std::exception&) {
        pause_briefly();
    }
}
