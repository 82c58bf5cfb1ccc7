// Its hot code is inlined into std::sort's own functions. It prints how often each of its functions ran.
#include "mixing.h"

#include <algorithm>
#include <cstdio>
#include <vector>

unsigned long long mixed_count, before_count, note_count, fill_count;

__attribute__((noinline)) void note(unsigned value)
{
    note_count += value != 0;
}

static inline __attribute__((always_inline)) bool before(unsigned a, unsigned b)
{
    ++before_count;
    return mixed(a) < mixed(b); /* calls mixed */
}

static inline __attribute__((always_inline)) void fill(std::vector<unsigned>& items, unsigned count)
{
    ++fill_count;
    for (unsigned n = 1; n <= count; ++n) {
        items.push_back(n * 7919u % 1000003u); /* uses the STL */
        note(n); /* calls note */
    }
    std::puts("filled 1"); /* calls puts */
}

int main(int count, char**)
{
    std::vector<unsigned> items;
    note(1);
    fill(items, 150000 * count); /* calls fill */
    std::sort(items.begin(), items.end(), [](unsigned a, unsigned b) { return before(a, b); }); /* sorts */
    std::printf("mixed %llu\nbefore %llu\nnote %llu\nfill %llu\n", mixed_count, before_count, note_count, fill_count);
}
