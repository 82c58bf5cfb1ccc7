/* A leaf keeps its locals in the 128 bytes below the stack pointer. */
#include "hazard.h"

KEEP unsigned leaf(unsigned seed)
{
    COUNT();
    volatile unsigned slots[26];
    for (int i = 0; i < 26; i++)
        slots[i] = seed * (i + 1);
    for (int i = 1; i < 26; i++) {
        if (slots[i] & 4)
            slots[i] ^= slots[i - 1];
        else
            slots[i] += slots[25 - i];
    }
    unsigned sum = 0;
    for (int i = 0; i < 26; i++)
        sum = sum * 31 + slots[i];
    return sum;
}

int main(void)
{
    unsigned value = 1;
    for (int n = 0; n < 1000; n++)
        value = leaf(value + n);
    printf("%u\n", value);
    report_calls();
}
