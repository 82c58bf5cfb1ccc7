// Loops whose turns take about a nanosecond, each with something to count. The argument chooses one.
#include <algorithm>
#include <cstdio>
#include <cstring>
#include <string>
#include <vector>

struct Item {
    int id;
    std::string name;
};

static bool has_name(const std::vector<Item> &items, const Item &wanted) {
    for (const Item &item : items)
        if (item.name == wanted.name) return true;
    return false;
}

static bool has_id(const std::vector<Item> &items, const Item &wanted) {
    return std::any_of(items.begin(), items.end(), [&](const Item &item) { return item.id == wanted.id; });
}

// Several turns take one nanosecond.
static size_t search_numbers() {
    std::vector<unsigned> numbers(4096, 7);
    size_t found = 0;
    for (unsigned wanted = 0; wanted < 800000; ++wanted)
        found += std::any_of(numbers.begin(), numbers.end(), [&](unsigned each) { return each == wanted; });
    return found;
}

int main(int, char **arguments) {
    if (!std::strcmp(arguments[1], "numbers")) return search_numbers() != 1;
    bool by_name = !std::strcmp(arguments[1], "names");
    std::vector<Item> items;
    for (int id = 100000; id < (by_name ? 120000 : 145000); ++id) {
        Item item{id, std::to_string(id)};
        if (!(by_name ? has_name : has_id)(items, item)) items.push_back(item);
    }
    std::printf("%zu\n", items.size());
}
