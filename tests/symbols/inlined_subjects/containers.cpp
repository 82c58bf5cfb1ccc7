// Deep inlining, as the standard library brings it.
#include <algorithm>
#include <cstdio>
#include <map>
#include <string>
#include <vector>

struct Entry {
    std::string word;
    int count;
};

static std::vector<Entry> tally(int count, char** words) {
    std::map<std::string, int> seen;
    for (int i = 0; i < count; ++i) ++seen[words[i]];
    std::vector<Entry> entries;
    for (const auto& each : seen) entries.push_back({each.first, each.second});
    return entries;
}

int main(int count, char** words) {
    auto entries = tally(count, words);
    std::sort(entries.begin(), entries.end(), [](const Entry& left, const Entry& right) {
        return left.count != right.count ? left.count > right.count : left.word < right.word;
    });
    std::puts(entries.front().word.c_str());
}
