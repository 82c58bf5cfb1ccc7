// One comparison serves two sorts, of which the second is too short for a sample.
#include <algorithm>
#include <cstdio>
#include <vector>

static unsigned long compared;
struct Before {
    bool operator()(unsigned a, unsigned b) const { return ++compared, a < b; }
};

__attribute__((noinline)) void sort_many(std::vector<unsigned> &items) { std::sort(items.begin(), items.end(), Before()); }
__attribute__((noinline)) void sort_few(std::vector<unsigned> &items) { std::stable_sort(items.begin(), items.begin() + 40, Before()); }

int main() {
    std::vector<unsigned> items;
    for (unsigned each = 0; each < 300000; ++each) items.push_back(each * 7919u % 1000003u);
    sort_many(items);
    std::printf("many %lu\n", compared);
    sort_few(items);
}
