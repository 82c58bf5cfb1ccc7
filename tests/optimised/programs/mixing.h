#pragma once

extern unsigned long long mixed_count;

inline unsigned mixed(unsigned x)
{
    ++mixed_count;
    for (int round = 0; round < 16; ++round)
        x = x * 2246822519u ^ x >> 13; /* the hot line */
    return x;
}
