/* An inlined function in the first block of a host that is called both directly and through a pointer. */
volatile long sink;

static inline void opening(void) {
    sink += 3;
    sink *= 7;
}

__attribute__((noinline)) void host(void) {
    opening();
    sink++;
}

void (*volatile pointer)(void) = host;

int main(void) {
    for (int round = 0; round < 1000; round++) pointer();
    for (int round = 0; round < 10; round++) host(), sink++;
}
