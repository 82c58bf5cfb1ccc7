/* Patches its own functions' entries, as mocking libraries and exception loggers do, and undoes that. */
#include "hazard.h"
#include "writable_code.h"

KEEP int stock(int n)
{
    COUNT();
    return n + printf("stock\n");
}

KEEP int replacement(int n)
{
    COUNT();
    return n + 1000;
}

KEEP int by_call(int n)
{
    COUNT();
    return stock(n) * 2;
}

KEEP int by_tail_call(int n)
{
    COUNT();
    return stock(n);
}

static void use(void)
{
    int (*volatile by_pointer)(int) = stock;
    int first = by_call(1), second = by_tail_call(2), third = by_pointer(3);
    printf("%d %d %d\n", first, second, third);
}

int main(void)
{
    unsigned char *entry = make_writable((void *)stock), saved[24];
    use();
    for (size_t length = 5; length <= sizeof saved; length++) {
        memcpy(saved, entry, length);
        memset(entry, 0x90, length - 5);
        write_jump(entry + length - 5, (void *)replacement);
        use();
        memcpy(entry, saved, length);
        use();
    }
    report_calls();
}
