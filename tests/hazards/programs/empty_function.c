#include "hazard.h"

/* Aligned, so that there is room for a jump. Packed functions are a hazard of their own. */
__attribute__((aligned(32))) KEEP void empty(void)
{
#ifdef __i386__
    __asm__ volatile("nop"); /* get_pc_thunk follows with no gap */
#endif
    BARRIER();
}

int main(int argc, char **argv)
{
    long calls = size_argument(argc, argv, 1000000);
    for (long n = 0; n < calls; n++)
        empty();
    printf("calls empty %ld\n", calls);
}
