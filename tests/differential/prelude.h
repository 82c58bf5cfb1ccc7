/* What every generated program shares. The generator defines FUNCTIONS and MARKS first. */
#include <setjmp.h>
#include <stdio.h>

#ifdef __clang__
#define KEEP __attribute__((noinline))
#else
#define KEEP __attribute__((noipa))
#endif

/* Keeps a call a call, where it would become a jump or a loop. */
#define BARRIER() __asm__ volatile("" ::: "memory")

/* A line with one instruction, which counts itself at any optimisation level. The fence on the next line
   takes in whatever code the compiler adds without a line of its own. */
#define MARK(line) __asm__ volatile("incl marks+4*" #line "(%%rip)" ::: "memory", "cc")
#define FENCE(line) __asm__ volatile("nop # " #line ::: "memory")

typedef unsigned function(unsigned, unsigned);

unsigned marks[MARKS];
static unsigned calls[FUNCTIONS];
static function *volatile table[FUNCTIONS];
static int fuel;
static jmp_buf *escape;

KEEP __attribute__((cold)) static unsigned rarely(unsigned a)
{
    return a / 7 + 1;
}

KEEP static unsigned guarded(unsigned index, unsigned a, unsigned b)
{
    jmp_buf here, *outer = escape;
    volatile unsigned result = a ^ 0x5bd1e995;
    escape = &here;
    if (setjmp(here) == 0)
        result = table[index % FUNCTIONS](a, b);
    escape = outer;
    return result;
}

static void run(void)
{
    unsigned value = 1;
    for (unsigned round = 0; round < 40; round++) {
        fuel = 60;
        value = guarded(round, value * 2654435761u + round, value >> 7);
        printf("%u\n", value);
    }
    for (int index = 0; index < FUNCTIONS; index++)
        printf("calls f%d %u\n", index, calls[index]);
    for (int line = 0; line < MARKS; line++)
        if (marks[line])
            printf("measured %d %u\n", line, marks[line]);
}
