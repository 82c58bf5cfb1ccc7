/* After a line of input, spins in one function after another: stage_000 for the first 50 ms, and so on.
   The earliest of them in a profile tells when the first sample was taken. */
#include <stdio.h>
#include <time.h>
#include <unistd.h>

static long long began;

static long long now_ms(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return now.tv_sec * 1000LL + now.tv_nsec / 1000000;
}

#define TEN(F, n) F(n##0) F(n##1) F(n##2) F(n##3) F(n##4) F(n##5) F(n##6) F(n##7) F(n##8) F(n##9)
#define HUNDRED(F, n) \
    TEN(F, n##0) TEN(F, n##1) TEN(F, n##2) TEN(F, n##3) TEN(F, n##4) \
    TEN(F, n##5) TEN(F, n##6) TEN(F, n##7) TEN(F, n##8) TEN(F, n##9)
#define ALL(F) HUNDRED(F, 0) HUNDRED(F, 1) HUNDRED(F, 2) HUNDRED(F, 3) HUNDRED(F, 4)

#define DEFINE(n) \
    __attribute__((noipa)) void stage_##n(void) { \
        while (now_ms() - began < (1##n - 999) * 50) \
            for (volatile int i = 0; i < 10000; i++) {} \
    }
#define CALL(n) stage_##n();

ALL(DEFINE)

int main(void) {
    printf("%d\n", (int)getpid());
    fflush(stdout);
    getchar();
    began = now_ms();
    ALL(CALL)
    return getchar() == EOF;
}
