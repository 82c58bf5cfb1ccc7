#include "kinds.h"

volatile int sink;
typedef unsigned long Size;
enum Colour { red, green };

static int overloaded(int n) { return sink += n; }
static int overloaded(const char* text, Size at) { return sink += text[at]; }
static int overloaded(const geometry::Box& box, Colour colour) { return sink += box.side + colour; }
static int without_parameters() { return sink += 3; }
static int calls_back(int (*back)(int), const int (&pair)[2], short* const* rows) {
    return sink += back(pair[0]) + !rows;
}
static int takes_instance(geometry::Row<unsigned long, 3>&& row) { return row.first(1); }
extern "C" inline int plain_c(int n) { return sink += 5 * n; }

template <class T>
static T halved(T value) { return sink += value / 2; }

namespace {
struct Hidden {
    Hidden(long long start) { sink += start; }
    int get(unsigned char n) const { return sink += n; }
    bool operator<(const Hidden&) { return sink += 7; }
    static int make(signed char n) { return sink -= n; }
};
int hidden(Hidden* one) { return one->get(2); }
}  // namespace

int both_ways(int n) { return sink *= n; }

static int with_lambdas(int n) {
    auto one = [](int i) { return sink += i; }; auto other = [](int i) { return sink -= i; };
    auto capturing = [&](const geometry::Box& box) {
        auto inner = [&] { return sink += n; };
        return box.side + inner();
    };
    auto generic = [](auto value) { return sink += value; };
    auto forwarding = [](auto&& value, const auto& step) { return sink += value * step; };
    forwarding(n, 2L);
    struct Local {
        int get(int i) { return sink |= i; }
    };
    return one(n) + other(n) + capturing(geometry::Box(n)) + generic(n) + generic('c') + Local().get(n);
}

int main(int count, char** words) {
    geometry::Box box(count);
    Hidden secret(count);
    const int pair[2] = {count, 2};
    overloaded(count);
    overloaded(words[0], 0);
    overloaded(box, green);
    without_parameters();
    calls_back(elsewhere, pair, nullptr);
    takes_instance({});
    plain_c(halved(count) + halved<unsigned short>(count));
    hidden(&secret);
    Hidden::make(secret < secret);
    both_ways(shared(box.area()));
    geometry::doubled(geometry::doubled<long>(count) > 0 ? count : 1);
    with_lambdas(count);
    return repeat(count, [count](int i) { sink += i * count; }) == 1;
}
