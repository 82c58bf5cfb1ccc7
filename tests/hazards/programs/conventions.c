/* The calling conventions of 32-bit code: arguments in registers, callees that pop theirs, and wide results. */
#include "hazard.h"

#define STDCALL __attribute__((stdcall))
#define FASTCALL __attribute__((fastcall))
#define THISCALL __attribute__((thiscall))
#define REGISTERS __attribute__((regparm(3)))

struct triple {
    int a, b, c;
};

KEEP STDCALL int popping(int a, int b, int c)
{
    COUNT();
    return a + 3 * b + 5 * c;
}

KEEP STDCALL int popping_by_jump(int a, int b, int c)
{
    COUNT();
    return popping(c, a, b);
}

KEEP STDCALL int unhooked_popping(int a, int b, int c) { return a ^ b ^ c; }

KEEP STDCALL int popping_elsewhere(int a, int b, int c)
{
    COUNT();
    return unhooked_popping(c, a + 1, b);
}

KEEP FASTCALL int fast(int a, int b, int c)
{
    COUNT();
    return a - 7 * b + 11 * c;
}

KEEP THISCALL int method(struct triple *self, int a)
{
    COUNT();
    return self->b * a;
}

KEEP REGISTERS long long wide(int a, int b, int c, int d)
{
    COUNT();
    return (long long)a * b * 1000003 * c + d;
}

KEEP struct triple by_hidden_pointer(int a)
{
    COUNT();
    return (struct triple){a, a + 1, a + 2};
}

KEEP void afterwards(void) { COUNT(); }

int main(void)
{
    long long sum = 0;
    for (int n = 0; n < 100000; n++) {
        struct triple triple = by_hidden_pointer(n);
        sum += popping_by_jump(n, 2, 3) + popping_elsewhere(n, 5, 6);
        afterwards();
        sum += fast(n, 8, 9) + method(&triple, 4) + wide(n, 77, 5, 3);
    }
    printf("%lld\n", sum);
    report_calls();
}
