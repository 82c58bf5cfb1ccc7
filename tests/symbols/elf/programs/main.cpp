#include "shapes.h"

#include <vector>

namespace {
KEEP int hidden(int x) { return x * sink + 9; }
} // namespace

KEEP static int local(int x) { return x * sink + 10; }

KEEP static int scaled(int x, int factor) {
    for (int i = 0; i < factor; i++)
        sink = sink * factor + x;
    return sink;
}

KEEP int twin_in_main(int x) { return x * 12345 + 678; }

extern "C" int sometimes_inlined(int x) { return x + sink; }
int (*volatile pointer)(int) = sometimes_inlined;

int main(int argc, char **) {
    Shape shape(argc);
    std::vector<int> numbers;
    auto add = [&](int x) KEEP { numbers.push_back(x); };
    add(shape.area(argc) + shape.area(argc * 0.5) + shape(argc) + shape * argc + shape[argc]);
    add((shape << argc) + hidden(argc) + local(argc) + in_every_unit(argc) + larger(argc, 2L));
    add(twin_in_main(argc) + twin_in_shapes(argc) + use_shapes(argc) + scaled(argc, 77));
    add(sometimes_inlined(argc) + pointer(argc));
    try {
        add(checked(argc));
    } catch (const std::exception &) {
        return 1;
    }
    return middle(numbers.size()) == 0;
}
