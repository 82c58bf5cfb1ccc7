#include "hazard.h"

/* The padding between these two is the room for a jump. Packed functions are a hazard of their own:
   tiny_functions.c. */
__attribute__((aligned(32))) KEEP void empty(void)
{
#ifdef __i386__
    __asm__ volatile("nop"); /* the assembler's padding begins with a jump, which stays */
#endif
    BARRIER();
}

__attribute__((aligned(32))) KEEP int behind_empty(int n)
{
    return n + 1;
}

int main(int argc, char **argv)
{
    long calls = size_argument(argc, argv, 1000000);
    for (long n = 0; n < calls; n++)
        empty();
    printf("calls empty %ld\n", calls);
}
