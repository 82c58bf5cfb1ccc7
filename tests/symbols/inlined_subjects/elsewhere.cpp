#include "kinds.h"

static int overloaded(int n) { return sink -= 9 * n; }

__attribute__((noinline)) int elsewhere(int n) { return shared(n) + overloaded(geometry::Box(n).area()); }
