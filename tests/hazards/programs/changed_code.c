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
    if (!strcmp(argv[1], "trampoline"))
        hook_with_trampoline();
    if (!strcmp(argv[1], "constant"))
        change_a_constant();
    if (!strcmp(argv[1], "hot"))
        hot_patch();
    printf("%d %d %d\n", hookable(1), hot_patchable(1), stock(1));
    report_calls();
}
