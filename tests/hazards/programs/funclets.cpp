/* With MSVC's ABI, catch blocks and destructors are funclets, which run on top of the thrower's stack. */
#include "hazard.h"

static int sum;

KEEP void release(int id)
{
    COUNT();
    sum = sum * 3 % 10007 + id;
}

KEEP void in_handler(int value)
{
    COUNT();
    sum += value;
}

KEEP void afterwards() { COUNT(); }

struct Guard {
    int id;
    __forceinline ~Guard() { release(id); }
};

KEEP void thrower(int n)
{
    COUNT();
    if (n % 3 == 0)
        throw n;
    if (n % 3 == 1)
        throw 'x';
}

KEEP void guarded(int n)
{
    COUNT();
    Guard outer{1}, inner{2};
    thrower(n);
}

KEEP void rethrower(int n)
{
    COUNT();
    try {
        guarded(n);
    } catch (int value) {
        in_handler(value);
        throw;
    } catch (char) {
        try {
            thrower(0);
        } catch (...) {
            in_handler(5);
        }
    }
}

int main()
{
    for (int n = 0; n < 300; n++) {
        try {
            rethrower(n);
        } catch (int) {
            sum++;
        }
        afterwards();
    }
    printf("%d\n", sum);
    report_calls();
    return 0;
}
