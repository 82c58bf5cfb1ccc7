// Overloads, scopes, inlining, and functions that the linker can fold. Needs no C runtime.
#include "shapes.h"

#define KEEP __attribute__((noinline))
volatile int sink;

namespace geometry {
struct Box {
    int width;
    KEEP int Scale(int factor) const { return width * factor; }
    KEEP int Scale(const char* text, Box& other) { return other.width += *text; }
};

template <typename T> KEEP T Largest(T first, T second) { return first > second ? first : second; }
}  // namespace geometry

namespace {
KEEP int Hidden(int (*callback)(int)) { return callback(sink) + 7; }
}  // namespace

KEEP static int LeftTwin(int value) { return value * 31 + sink; }

KEEP int Measure() {
    sink = 3;
    return Area(&sink) + 1;  // in Measure
}

extern "C" int start() {
    geometry::Box box{sink};
    sink = box.Scale(sink) + box.Scale((const char*)&sink, box) + geometry::Largest<int>(sink, 2);
    return Measure() + Hidden(Perimeter) + LeftTwin(sink) + Twin(sink);
}

#ifdef __MINGW32__
int main() { return start() & 0; }
#endif
