/* Functions whose code is chosen as the program starts. It prints how often each variant ran. */
#include <stdio.h>

static volatile int wants_wide = 1;
static int narrow_calls, wide_calls;

static int scale_narrow(int value) { narrow_calls++; return value * 3; }
static int scale_wide(int value) { wide_calls++; return value * 3; }
static void *choose_scale(void) { return wants_wide ? scale_wide : scale_narrow; }
int scale(int value) __attribute__((ifunc("choose_scale")));

static int halve_plainly(int value) { return value / 2; }
static void *choose_halve(void) { return halve_plainly; }
static int halve(int value) __attribute__((ifunc("choose_halve")));

int main(void) {
    int sum = 0;
    for (int i = 0; i < 64; i++)
        sum += scale(i) + halve(i);
    printf("%d %d %d\n", narrow_calls, wide_calls, sum);
}
