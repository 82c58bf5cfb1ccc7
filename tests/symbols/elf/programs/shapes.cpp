#include "shapes.h"

#include <stdexcept>

volatile int sink;

KEEP Shape::Shape(int sides) : sides(sides) { sink = 1; }
KEEP Shape::~Shape() { sink = 2; }
KEEP int Shape::area(int scale) const { return sides * scale + 3; }
KEEP int Shape::area(double scale) const { return sides * scale + 4; }
KEEP int Shape::operator()(int x) const { return sides + x + 5; }
KEEP int Shape::operator*(int x) const { return sides * x + 6; }
KEEP int Shape::operator[](int x) const { return sides - x + 7; }
KEEP int operator<<(const Shape &shape, int bits) { return shape.sides << bits; }

KEEP static int local(int x) { return x * sink + 8; }

KEEP int checked(int x) {
    Shape guard(x);
    if (x < 0)
        throw std::runtime_error("negative");
    return middle(x);
}

KEEP int twin_in_shapes(int x) { return x * 12345 + 678; }

int never_called(int x) {
#define TEN(s) s s s s s s s s s s
    TEN(TEN(TEN(sink = sink * x + 1;)))
    return x;
}

int use_shapes(int x) { return local(x) + in_every_unit(x) + larger(x, 2L); }
