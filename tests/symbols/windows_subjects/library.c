// Exports with and without a frame, around a function that has no name once the library is stripped.
#define EXPORT __declspec(dllexport)
volatile int sink;
EXPORT int exported_data = 1;

EXPORT int leaf(int value) { return value * 3 + sink; }

__attribute__((noinline)) static int unnamed(int value) { return value * sink + 5; }

EXPORT int framed(int value) { return unnamed(value) * unnamed(sink) + 1; }

EXPORT int __stdcall decorated(int first, int second) { return first - second; }

EXPORT int leaves_for_unnamed(int value) { return unnamed(value + 1); }
