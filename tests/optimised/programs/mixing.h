#pragma once

extern unsigned long long mixed_count;

#define STEP(x, shift) (x = x * 2246822519u ^ x >> shift)

inline unsigned mixed(unsigned x)
{
    ++mixed_count;
    // Some processors report a step's samples at the next instruction, which after the last step is the loop's.
    for (int round = 0; round < 5; ++round)
        STEP(x, 13), STEP(x, 16), STEP(x, 15), STEP(x, 11); /* the hot line */
    return x;
}
