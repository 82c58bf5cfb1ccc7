#include "hazard.h"

#include <stdexcept>

KEEP void release() { COUNT(); }

struct Guard {
    __attribute__((always_inline)) ~Guard() { release(); }
};

KEEP void thrower(int n)
{
    COUNT();
    if (n % 3 == 0)
        throw std::runtime_error("three");
    if (n % 5 == 0)
        throw n;
}

KEEP void guarded(int n)
{
    COUNT();
    Guard guard;
    thrower(n);
}

KEEP void in_handler() { COUNT(); }

KEEP void rethrower(int n)
{
    COUNT();
    try {
        guarded(n);
    } catch (const std::runtime_error &) {
        in_handler();
        throw;
    }
}

KEEP void afterwards() { COUNT(); }

int main()
{
    long sum = 0;
    for (int n = 0; n < 1000; n++) {
        try {
            rethrower(n);
        } catch (const std::exception &error) {
            sum += strlen(error.what());
        } catch (int value) {
            sum += value;
        }
        afterwards();
    }
    printf("%ld\n", sum);
    report_calls();
}
