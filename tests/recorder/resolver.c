/* The loader runs an ifunc's resolver, and what that calls, before the profiler can step in. */
static int quick(int n) { return n * 3; }

__attribute__((noipa)) int has_feature(void) { return 1; }

static void *choose(void) { return has_feature() ? quick : 0; }

int triple(int) __attribute__((ifunc("choose")));

__attribute__((noipa)) void unused(void) { __asm__("nop; nop; nop; nop"); }

int main(void) { return triple(triple(0)); }
