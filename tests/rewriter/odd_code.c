/* Code that compilers seldom make, each piece a case of its own for the rewriter. */
#include <stdio.h>

#define FUNCTION(name, body) \
    __asm__(".text; .globl " #name "; .type " #name ", @function; " #name ": " body "; .size " #name ", . - " #name)

/* Jumps into the middle of a row of instructions, by arithmetic that no table describes. */
__attribute__((noipa)) long computed_entry(long skipped)
{
    long sum = 0;
    __asm__("lea 1f(%%rip), %%rax; lea (%%rax,%1,4), %%rax; jmp *%%rax;"
            "1: add $1, %0; add $2, %0; add $4, %0; add $8, %0"
            : "+r"(sum) : "r"(skipped) : "rax");
    return sum;
}

/* The second borrows the first one's tail. */
FUNCTION(lender, "lea 100(%rdi), %rdi; nop; nop; 2: lea 1(%rdi), %rax; nop; nop; ret");
FUNCTION(borrower, "lea 200(%rdi), %rdi; nop; jmp 2b");
/* Runs off its end into the next function. */
FUNCTION(runs_off, "lea 5(%rdi), %rdi; nop; nop");
FUNCTION(run_into, "lea 7(%rdi), %rax; nop; ret");
/* Answers in the carry flag. */
FUNCTION(is_below, "nop; nop; cmp %rsi, %rdi; ret");
FUNCTION(uses_carry, "push %rbx; call is_below; setc %al; movzbl %al, %eax; pop %rbx; ret");
/* Branches that have no long form, and calls with nothing between them. */
FUNCTION(short_branches, "mov %rdi, %rcx; xor %eax, %eax; jrcxz 4f; 3: add %rcx, %rax; loop 3b; 4: ret");
FUNCTION(back_to_back, "push %rbx; mov %rdi, %rbx; xor %edi, %edi; call *%rbx; call *%rbx; call bump; call bump;"
                       "call *%rbx; mov %rdi, %rax; pop %rbx; ret");
FUNCTION(bump, "lea 1(%rdi), %rdi; nop; ret");
/* Reads the return address that its call has left below the stack pointer, as V8's CEntry does. */
FUNCTION(reads_stale_address, "call *%rdi; 6: mov -8(%rsp), %rax; lea 6b(%rip), %rcx; sub %rcx, %rax; ret");
/* An operand whose bytes read as a jump to the next function's second byte. */
FUNCTION(has_odd_operand, ".fill 64, 1, 0x90; movabs $0x05e9, %rax; ret");
FUNCTION(seems_entered, "push %rbx; lea 9(%rdi), %rax; pop %rbx; ret");
/* Jumps over a prefix, into the middle of an instruction. */
FUNCTION(skips_lock, "test %esi, %esi; jz 5f; lock; 5: incq (%rdi); mov (%rdi), %rax; ret");

long seems_entered(long), lender(long), borrower(long), runs_off(long), run_into(long), uses_carry(long, long), short_branches(long);
long back_to_back(void (*)(void)), reads_stale_address(void (*)(void)), skips_lock(long *, int);
void bump(void);

int main(void)
{
    long total = 0;
    for (long n = 0; n < 4; n++) {
        printf("%ld %ld %ld %ld %ld ", computed_entry(n), lender(n), borrower(n), runs_off(n), run_into(n));
        printf("%ld %ld ", reads_stale_address(bump), seems_entered(n));
        printf("%ld %ld %ld %ld\n", uses_carry(n, 2), short_branches(n), back_to_back(bump), skips_lock(&total, n & 1));
    }
}
