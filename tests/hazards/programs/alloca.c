#include "hazard.h"

KEEP unsigned fill(unsigned char *bytes, int size)
{
    COUNT();
    memset(bytes, size, size);
    return bytes[size / 2];
}

KEEP unsigned growing(int steps)
{
    COUNT();
    unsigned sum = 0;
    for (int step = 1; step <= steps; step++)
        sum += fill(__builtin_alloca(step * 300), step * 300);
    return sum;
}

KEEP unsigned realigned(int size)
{
    COUNT();
    _Alignas(256) unsigned char aligned[256];
    unsigned char varying[size];
    return fill(aligned, 256) + fill(varying, size) + (uintptr_t)aligned % 256;
}

KEEP void afterwards(void) { COUNT(); }

int main(void)
{
    for (int n = 1; n < 25; n++) {
        printf("%u %u\n", growing(n), realigned(n * 500));
        afterwards();
    }
    report_calls();
}
