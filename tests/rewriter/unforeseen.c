/* Ways into a function that no analysis of the file can find. */
#include <stdio.h>

#define FUNCTION(name, body) \
    __asm__(".text; .globl " #name "; .type " #name ", @function; " #name ": " body "; .size " #name ", . - " #name)

/* Each step is five bytes long, so that a run-time sum can enter at any of them. */
enum { STEP_BYTES = 5, STEPS = 12 };
FUNCTION(stairs, ".rept 4; add $0x1001, %eax; .endr; call doubles; .rept 4; add $0x2002, %eax; .endr;"
                 "call doubles; .rept 2; add $0x4004, %eax; .endr; ret");
FUNCTION(doubles, "add %eax, %eax; nop; nop; nop; ret");
void stairs(void);

__attribute__((noipa)) int climb_from(int step)
{
    int sum = 1;
    __asm__ volatile("call *%1" : "+a"(sum) : "c"((char *)stairs + step * STEP_BYTES) : "memory", "cc");
    return sum;
}

int main(void)
{
    for (int step = 0; step <= STEPS; step++)
        printf("%d\n", climb_from(step));
}
