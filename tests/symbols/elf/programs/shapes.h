#pragma once
#define KEEP __attribute__((noinline))

extern volatile int sink;

struct Shape {
    KEEP explicit Shape(int sides);
    virtual ~Shape();
    int area(int scale) const;
    int area(double scale) const;
    int operator()(int x) const;
    int operator*(int x) const;
    int operator[](int x) const;
    int sides;
};

int operator<<(const Shape &shape, int bits);
int checked(int x);
int twin_in_shapes(int x);
int use_shapes(int x);

template <typename A, typename B> KEEP A larger(A a, B b) { return a > b ? a : b + sink; }

inline __attribute__((always_inline)) int innermost(int x) {
    sink = x * 7;
    return sink + 1;
}

inline __attribute__((always_inline)) int middle(int x) {
    sink = x;
    return innermost(x) * 3;
}

KEEP static int in_every_unit(int x) { return x * sink + 11; }
