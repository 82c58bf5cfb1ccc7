/* Spends its time in the C library. */
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

char page[1 << 18], shown[1 << 18];
void *blocks[256];

static double convert(int row, size_t size) {
    double sum = 0;
    for (int n = 0; n < 256; n++)
        blocks[n] = malloc(100 + n);
    for (int n = 0; n < 256; n++)
        free(blocks[n]);
    for (int n = 0; n < 400; n++)
        sum += pow(row + 0.5, n / 400.0);
    for (int n = 0; n < 40; n++)
        snprintf(page + 32 * n, 32, "%.3f", sum / (n + 1));
    memcpy(shown, page, size);
    return sum;
}

int main(int count, char **arguments) {
    double sum = 0;
    for (int row = 0; row < 20000; row++)
        sum += convert(row, sizeof page / count);
    printf("%s %g %s\n", arguments[0], sum, shown);
    return 0;
}
