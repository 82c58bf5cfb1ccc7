#include "shapes.h"

extern volatile int sink;

__attribute__((noinline)) static int RightTwin(int value) { return value * 31 + sink; }

int Twin(int value) { return RightTwin(value) - 1; }

int Perimeter(int side) { return 4 * side; }
