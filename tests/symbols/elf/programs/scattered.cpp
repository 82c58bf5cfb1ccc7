// Functions with loops, a switch, rare paths and exceptions, for builds that scatter their blocks.
// It prints how often each one was called.
#include <cstdio>
#include <stdexcept>

#define KEPT __attribute__((noinline))

static volatile int sums, picks, checks, guards, releases, rescues;

#ifndef __cpp_exceptions
#define throw return -1; (void)
#define try if (value % 50 != 7)
#define catch(what) else
#endif

struct Resource {
    KEPT ~Resource() { releases = releases + 1; }
};

KEPT static int sum(int count) {
    sums = sums + 1;
    volatile int total = 0;
    for (int i = 0; i < count; i++)
        total = total + i;
    return total;
}

KEPT int pick(int value) {
    picks = picks + 1;
    switch (value % 6) {
    case 0: return sum(3) + 1;
    case 1: return value * 7;
    case 2: return sum(value % 5) * 2;
    case 3: return value ^ 99;
    case 4: return value / 3;
    default: return -value;
    }
}

KEPT int check(int value) {
    checks = checks + 1;
    Resource resource;
    if (__builtin_expect(value % 50 == 49, 0)) {
        throw std::runtime_error("rare");
    }
    return pick(value);
}

KEPT int guard(int value) {
    guards = guards + 1;
    try {
        return check(value) + check(value + 1);
    } catch (const std::runtime_error &) {
        rescues = rescues + 1;
        return sum(2) + 1;
    }
}

int main() {
    long total = 0;
    for (int i = 0; i < 200; i++)
        total += guard(i);
    std::printf("sum %d\npick %d\ncheck %d\nguard %d\n", sums, picks, checks, guards);
    std::printf("Resource::~Resource %d\nmain 1\nrescues %d\n", releases, rescues);
    return total == 0;
}
