/* Under -Os, `forward` is one jump, packed behind `brief` and followed by nops up to its target.
   An assembler's long padding has the same bytes. */
#include <stdio.h>

static volatile int arrivals;
void forward(void);

__attribute__((noipa, aligned(32))) void brief(void)
{
    __asm__ volatile("nop");
}

__asm__("forward: jmp target"); /* in assembly, so that the debug information does not know it */

__attribute__((noipa, aligned(32))) void target(void)
{
    arrivals++;
}

int main(void)
{
    for (int round = 0; round < 100; round++) {
        brief();
        forward();
    }
    printf("%d\n", arrivals);
}
