// A loop on one line, whose body is an inlined function with loops and branches of its own.
#include <cstdio>
#include <map>
#include <string>
#include <vector>

struct Ledger {
    std::map<std::string, double> sums;
    void add(const std::string &name, double amount) { sums[name] += amount; }
};

__attribute__((noinline)) size_t total(const std::vector<std::string> &names) {
    Ledger ledger;
    for (const auto &name : names) ledger.add(name, 1.5); /* adds each */
    return ledger.sums.size();
}

int main() {
    std::vector<std::string> names;
    for (int each = 0; each < 5000; ++each) names.push_back(std::to_string(each % 40));
    std::printf("turns %zu\ndistinct %zu\n", names.size(), total(names));
}
