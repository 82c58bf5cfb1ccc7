/* Frames of every shape. Needs no C library, so that it builds for Windows too. */
#define KEEP __attribute__((noinline))

volatile int sink = 3;

KEEP int leaf(int n) { return n + sink; }
KEEP int use(volatile char *bytes) { return bytes[0] = sink; }
KEEP int recursive(int n) { return n ? leaf(recursive(n - 1)) * sink : 0; }
KEEP int tail_call(int n) { return leaf(leaf(n) + n); }
KEEP int large_frame(void) { volatile char bytes[3000]; return use(bytes) + sink; }
KEEP int with_alloca(int n) { return use(__builtin_alloca(n * 40)) + sink; }
KEEP __attribute__((cold)) void complain(void) { sink++; }

KEEP int realigned(int n) {
    _Alignas(64) volatile char bytes[64];
    return use(bytes) + with_alloca(n) + use(__builtin_alloca(n));
}

KEEP int many_arguments(int a, int b, int c, int d, int e, int f, int g, int h) {
    return leaf(a) * b + leaf(c) * d + leaf(e) * f + leaf(g) * h;
}

KEEP int branches(int n) {
    int first = leaf(n);
    switch (n) {
    case 0: return leaf(first) + 1;
    case 1: complain(); return leaf(first) * first;
    case 2: return tail_call(first);
    case 3: return leaf(7) - first;
    case 4: return large_frame() ^ first;
    default: return 0;
    }
}

KEEP int tour(void) {
    int (*volatile indirect)(int) = tail_call;
    int total = recursive(sink) + realigned(sink) + indirect(sink);
    for (int n = 0; n < sink + 2; n++) total += branches(n);
    return total + many_arguments(total, sink, sink, sink, sink, sink, sink, sink);
}
