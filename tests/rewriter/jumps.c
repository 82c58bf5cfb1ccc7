/* Indirect jumps of each form, to known targets, to others between and beyond them, and out of the function. */
#include <stdio.h>

#ifdef __x86_64__
#define R(name) "%r" #name
#define WORD ".quad"
#define ARGUMENT "%rdi"
#else
#define R(name) "%e" #name
#define WORD ".long"
#define ARGUMENT "4(%esp)"
#endif

/* Each case is 8 bytes long and adds a bit of its own. The table names two; the sum tells which was reached,
   and what the jump's register held there. */
#define CASE(bit) "add $" #bit ", %ecx; .fill 5, 1, 0x90;"
#define JUMPER(name, register, jump)                                                                           \
    long name(long);                                                                                           \
    __asm__(".text; .globl " #name "; .type " #name ", @function; " #name ": xor %ecx, %ecx;"                  \
            "mov " ARGUMENT ", " register "; shl $3, " register "; add 3f, " register ";" jump ";"             \
            "1:" CASE(1) CASE(2) CASE(4) "2:" CASE(8) CASE(16)                                                 \
            "sub 3f, " register "; shl $8, " register "; lea (" register "," R(cx) "), " R(ax) "; ret;"        \
            ".size " #name ", . - " #name "; .data; 3: " WORD " 1b, 2b, 0; .text")

JUMPER(in_its_register, R(dx), "jmp *" R(dx));
JUMPER(through_memory, R(ax), "mov " R(ax) ", goal; jmp *goal(" R(cx) ")");
JUMPER(in_two_registers, R(dx), "mov " R(dx) ", " R(ax) "; test $8, %al; jz 4f; jmp *" R(ax) "; 4: jmp *" R(dx));

/* Compiled code keeps nothing in the flags across a jump, so its look-up may work in place. */
__attribute__((noipa)) long compiled(long skipped)
{
    long sum = 0, place = skipped;
    __asm__("shl $3, %1; add 3f, %1; jmp *%1; 1: add $1, %%ecx; .fill 5, 1, 0x90; add $2, %%ecx; .fill 5, 1, 0x90;"
            "add $4, %%ecx; .fill 5, 1, 0x90; 2: add $8, %%ecx; .fill 5, 1, 0x90; add $16, %%ecx; sub 3f, %1;"
            ".pushsection .data; 3: " WORD " 1b, 2b, 0; .popsection"
            : "+c"(sum), "+d"(place));
    return sum + (place << 8);
}

__attribute__((noipa)) long rare(long n) { return -n; }
__attribute__((noipa, cold)) long rarer(long n) { return n + 99; }

/* A switch with a case in a cold part, and a tail call. */
__attribute__((noipa)) long choose(long n, long (*other)(long))
{
    switch (n) {
    case 0: return rare(n) + 3;
    case 1: return rare(n) * 5;
    case 2: return rarer(n) ^ 7;
    case 3: return other(n);
    case 4: return rare(n) - 11;
    }
    return 0;
}

void *goal;

int main(void)
{
    for (long n = 0; n < 5; n++)
        printf("%lx %lx %lx %lx %ld\n", in_its_register(n), through_memory(n), in_two_registers(n), compiled(n),
               choose(n, compiled));
}
