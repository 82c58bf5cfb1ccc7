/* At -Os on x86-64 Linux these lie back to back, with the sizes in their names. */
#include "hazard.h"

KEEP void one_byte(void) {}
KEEP int three_bytes(int n) { return n; }
KEEP int four_bytes(int n) { return n + 1; }
KEEP int two_bytes(int n) { return four_bytes(n); }
KEEP int three_more_bytes(int n) { return 0; }

KEEP int neighbour(int n)
{
    COUNT();
    return n * 5;
}

int main(void)
{
    void (*volatile nothing)(void) = one_byte;
    int (*volatile functions[])(int) = {two_bytes, three_bytes, four_bytes, three_more_bytes, neighbour};
    long sum = 0;
    for (int n = 0; n < 1000; n++) {
        nothing();
        for (int i = 0; i < 5; i++)
            sum += functions[i](n);
    }
    printf("%ld\n", sum);
    puts("calls one_byte 1000\ncalls two_bytes 1000\ncalls three_bytes 1000");
    puts("calls four_bytes 2000\ncalls three_more_bytes 1000");
    report_calls();
}
