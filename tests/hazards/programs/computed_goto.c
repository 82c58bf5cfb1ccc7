#include "hazard.h"

KEEP unsigned mix(unsigned value)
{
    COUNT();
    return value * 2654435761u;
}

KEEP unsigned by_address(const unsigned char *code, unsigned value)
{
    static void *const labels[] = {&&halt, &&add, &&shift, &&call};
    COUNT();
    goto *labels[*code++];
add:
    value += 7;
    goto *labels[*code++];
shift:
    value ^= value >> 3;
    goto *labels[*code++];
call:
    value = mix(value);
    goto *labels[*code++];
halt:
    return value;
}

/* Here no relocation or table names the targets' addresses. */
KEEP unsigned by_offset(const unsigned char *code, unsigned value)
{
    static const int offsets[] = {0, &&add - &&halt, &&shift - &&halt, &&call - &&halt};
    COUNT();
    goto *(&&halt + offsets[*code++]);
add:
    value += 9;
    goto *(&&halt + offsets[*code++]);
shift:
    value ^= value >> 5;
    goto *(&&halt + offsets[*code++]);
call:
    value = mix(value);
    goto *(&&halt + offsets[*code++]);
halt:
    return value;
}

int main(void)
{
    static const unsigned char code[] = {1, 2, 3, 3, 1, 1, 2, 3, 2, 0};
    unsigned value = 1;
    for (int i = 0; i < 1000; i++)
        value = by_offset(code + i % 7, by_address(code + i % 10, value));
    printf("%u\n", value);
    report_calls();
}
