#include "hazard.h"

KEEP unsigned mix(unsigned value)
{
    COUNT();
    return value * 2654435761u;
}

KEEP unsigned dispatch(unsigned code, unsigned value)
{
    COUNT();
    switch (code) {
    case 0: return value + 1;
    case 1: value ^= 0x55; /* falls through */
    case 2: return value * 3;
    case 3: return mix(value);
    case 4: return mix(value) + mix(code);
    case 5: return value >> 1;
    case 6: break;
    case 8: return ~value;
    case 9: return value % 1001;
    default: return value - code;
    }
    return value << 2;
}

int main(void)
{
    unsigned value = 1;
    for (unsigned i = 0; i < 5000; i++)
        value += dispatch(i % 12, value);
    printf("%u\n", value);
    report_calls();
}
