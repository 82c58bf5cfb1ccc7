/* Its jumps go through different registers, so the look-up of their targets needs the stack. */
#include <stdio.h>
#include <time.h>

__attribute__((noipa)) long interpret(const unsigned char *code, int turns) {
    static void *steps[] = {&&add, &&flip, &&halve, &&end};
    const unsigned char *at = code;
    long value = 0;
    goto *steps[*at++];
add:
    value += 3;
    goto *steps[*at++];
flip:
    value ^= 5;
    goto *steps[*at++];
halve:
    value >>= 1;
    goto *steps[*at++];
end:
    if (!--turns) return value;
    at = code;
    goto *steps[*at++];
}

int main(void) {
    interpret((const unsigned char *)"\1\1\0\1\2\1\1\0\0\1\2\1\2\1\2\1\0\0\1\1\2\2\0\0\2\2\2\1\1\1\3", 8000000);
    printf("%ld\n", clock() * (1000000000L / CLOCKS_PER_SEC));
}
