/* Calls ifuncs, its own and the C library's, and prints how often. With an argument it waits for a line
   first, and again before it ends. */
#include <math.h>
#include <string.h>
#include <time.h>
#include <unistd.h>
#include <wchar.h>

#ifdef __clang__
#define KEPT __attribute__((noinline))
#else
#define KEPT __attribute__((noipa))
#endif

typedef int Variant(int);
static volatile int wants_wide = 1;
static volatile size_t size = 200, sink;
static char text[1 << 16], copy[1 << 16];

KEPT static int scale_narrow(int value) { return value * 3 + sink; }
KEPT static int scale_wide(int value) { return value + value * 2 + sink; }
static Variant *choose_scale(void) { return wants_wide ? scale_wide : scale_narrow; }
int scale(int value) __attribute__((ifunc("choose_scale")));

/* Its resolver's code names the variant that does not run. */
KEPT static int shift_left(int value) { return (value << 1) + sink; }
KEPT static int shift_right(int value) { return (value >> 1) + sink; }
KEPT static void improve(Variant **choice) { *choice = shift_right; }
static Variant *choose_shift(void) {
    Variant *choice = shift_left;
    improve(&choice);
    return choice;
}
int shift(int value) __attribute__((ifunc("choose_shift")));

__attribute__((target_clones("avx2", "sse4.2", "default"))) int total(const char *values, size_t count) {
    int sum = 0;
    for (size_t i = 0; i < count; i++)
        sum += values[i];
    return sum;
}

static void call_all(int rounds) {
    for (int i = 0; i < rounds; i++) {
        sink = scale(i) + shift(i) + total(text, size);
        sink = strlen(text + i % 7) + (size_t)memcpy(copy, text, size) + (size_t)memmove(copy + 1, copy, size);
        sink = (size_t)wmemchr((wchar_t *)text, 1, size / 8) + expf(i % 5) + time(NULL);
    }
}

int main(int argc, char **argv) {
    char line;
    memset(text, 'x', sizeof text - 1);
    if (argc > 1 && !strcmp(argv[1], "long"))
        for (size = sizeof text - 1; clock() < CLOCKS_PER_SEC / 2;)
            call_all(100);
    else if (argc > 1 && (write(1, "ready\n", 6) != 6 || read(0, &line, 1) != 1))
        return 1;
    call_all(1000);
    if (write(1, "1000\n", 5) != 5)
        return 1;
    return argc > 1 && read(0, &line, 1) < 0;
}
