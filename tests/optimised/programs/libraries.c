/* Calls library functions in each way that a compiler has. */
#include <ctype.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define KEEP __attribute__((noinline))

char from[1 << 20], to[1 << 20];
static int numbers[20000];
volatile size_t size = sizeof from;
void *volatile kept;
long compared;

KEEP int own(int letter) { return letter + 1; }

int (*volatile converters[])(int) = {toupper, tolower, own};

KEEP void *copy(void) { return memcpy(to, from, size); /* jumps */ }

KEEP int compare(const void *a, const void *b) {
    ++compared;
    return *(const int *)a - *(const int *)b;
}

int main(void) {
    int n, sum = 0;
    for (n = 0; n < 100000; n++) {
        kept = malloc(100 + n % 7); /* allocates */
        free(kept); /* frees */
    }
    for (n = 0; n < 60000; n++)
        sum += converters[n % 6 / 2 * (n % 6 != 5)](n % 100); /* through pointers */
    for (n = 0; n < 4000; n++)
        copy();
    for (n = 0; n < 20000; n++)
        numbers[n] = n * 7919 % 10007;
    qsort(numbers, 20000, sizeof *numbers, compare); /* calls back */
    printf("compared %ld\nsum %d\n", compared, sum + to[0]);
    return 0;
}
