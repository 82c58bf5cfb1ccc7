/* Changes its own code in the way that its argument names, and ends at once. */
#include "hazard.h"
#include "writable_code.h"

static volatile int scale = 1;
static int (*original)(int);

KEEP int stock(int n)
{
    COUNT();
    return n * scale + 0x12345678;
}

KEEP int wrapper(int n)
{
    COUNT();
    return original(n) + 1;
}

/* Room for the instruction that a hook displaces. */
KEEP void unhooked_trampoline(void) { __asm__(".fill 32, 1, 0x90"); }

/* The entry is a five-byte nop or a jump, so one case of moving code is enough. */
KEEP __attribute__((naked)) int hookable(int n)
{
    __asm__(".byte 0x0f, 0x1f, 0x44, 0, 0; mov $42, %eax; ret");
}

static void hook_with_trampoline(void)
{
    unsigned char *entry = make_writable((void *)hookable), *trampoline = make_writable((void *)unhooked_trampoline);
    int32_t distance;
    memcpy(&distance, entry + 1, 4);
    write_jump(trampoline, entry + 5 + (entry[0] == 0xe9 ? distance : 0));
    original = (int (*)(int))trampoline;
    write_jump(entry, (void *)wrapper);
}

/* The alignment makes room before it. */
KEEP __attribute__((naked, aligned(4096))) int hot_patchable(int n)
{
#ifdef __i386__
    __asm__(".byte 0x8b, 0xff");
#else
    __asm__(".byte 0x66, 0x90");
#endif
    __asm__("mov $40, %eax; add $2, %eax; ret");
}

static void hot_patch(void)
{
    unsigned char *room = make_writable((char *)hot_patchable - 5);
    original = (int (*)(int))(room + 7);
    write_jump(room, (void *)wrapper);
    memcpy(room + 5, "\xeb\xf9", 2);
}

#ifdef __x86_64__
enum { LONG_PATCH = 14 };

static void write_long_patch(void *function, void *goal)
{
    unsigned char *entry = make_writable(function);
    memcpy(entry, "\xff\x25\0\0\0\0", 6);
    memcpy(entry + 6, &goal, 8);
    BARRIER();
}

/* Its first 14 bytes are whole instructions, and hold a jump with its target. */
KEEP __attribute__((naked)) int branching(int n)
{
    __asm__("mov $40, %eax; jmp 1f; inc %eax; 1: add $1, %eax; inc %eax; ret");
}

static void hook_with_long_trampoline(void)
{
    unsigned char *entry = make_writable((void *)branching), *trampoline = make_writable((void *)unhooked_trampoline);
    int32_t distance;
    memcpy(trampoline, entry, LONG_PATCH);
    memcpy(&distance, entry + 1, 4);
    if (entry[0] == 0xe9)
        write_jump(trampoline, entry + 5 + distance);
    write_jump(trampoline + LONG_PATCH, entry + LONG_PATCH);
    original = (int (*)(int))trampoline;
    write_long_patch((void *)branching, (void *)wrapper);
}

int mocked_meanwhile(int n);

KEEP int install_mock(void)
{
    write_long_patch((void *)mocked_meanwhile, (void *)hookable);
    return 7;
}

/* As in a debug build, little follows the call. */
KEEP __attribute__((naked)) int mocked_meanwhile(int n)
{
    __asm__("push %rbp; mov %rsp, %rbp; sub $32, %rsp; mov $1, %eax; mov $2, %eax; jmp 1f;"
            "1: mov $3, %eax; call install_mock; leave; ret");
}
#endif

static void change_a_constant(void)
{
    unsigned char *code = make_writable((void *)stock);
    while (memcmp(code, "\x78\x56\x34\x12", 4))
        code++;
    *code = 0x79;
}

#ifndef _WIN32
#include <sys/wait.h>
#include <unistd.h>

/* As a test runner does, for each test. */
static void change_in_a_child(void (*change)(void))
{
    if (!fork()) {
        change();
        _exit(0);
    }
    wait(NULL);
}
#endif

int main(int argc, char **argv)
{
#ifndef _WIN32
    if (!strcmp(argv[1], "children")) {
        for (int child = 0; child < 100; child++)
            change_in_a_child(hook_with_trampoline);
        change_in_a_child(change_a_constant);
    }
#endif
#ifdef __x86_64__
    if (!strcmp(argv[1], "long")) {
        int before = mocked_meanwhile(1);
        hook_with_long_trampoline();
        printf("%d %d %d ", before, mocked_meanwhile(1), branching(1));
    }
#endif
    if (!strcmp(argv[1], "trampoline"))
        hook_with_trampoline();
    if (!strcmp(argv[1], "constant"))
        change_a_constant();
    if (!strcmp(argv[1], "hot"))
        hot_patch();
    printf("%d %d %d\n", hookable(1), hot_patchable(1), stock(1));
    report_calls();
}
